package weir

import (
	"encoding/json"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"
)

// form is how a column's values travel.
type form uint8

const (
	ints form = iota
	uints
	floats
	texts
	blobs
)

func (t Type) form() form {
	switch t {
	case Bool, Int16, Int32, Int64:
		return ints
	case Uint64:
		return uints
	case Float32, Float64:
		return floats
	case Bytes:
		return blobs
	}
	return texts
}

// values are one column's: numbers in words, and anything else in data, between two offsets.
type values struct {
	kind    Type
	form    form
	words   []uint64
	offsets []uint32
	data    []byte
}

func newValues(kind Type) values { return values{kind: kind, form: kind.form(), offsets: []uint32{0}} }

// push returns false if the column cannot hold the value. It keeps no pointer to it, so that the
// caller need not put it on the heap.
func (v *values) push(value any) bool {
	switch value := value.(type) {
	case string:
		return v.pushText(value)
	case int:
		return v.pushInt(int64(value))
	case int8:
		return v.pushInt(int64(value))
	case int16:
		return v.pushInt(int64(value))
	case int32:
		return v.pushInt(int64(value))
	case int64:
		return v.pushInt(value)
	case uint8:
		return v.pushInt(int64(value))
	case uint16:
		return v.pushInt(int64(value))
	case uint32:
		return v.pushInt(int64(value))
	case uint:
		return v.pushUint(uint64(value))
	case uint64:
		return v.pushUint(value)
	case json.Number:
		return v.pushNumber(string(value))
	case bool:
		if value {
			return v.pushInt(1)
		}
		return v.pushInt(0)
	case float32:
		return v.pushFloat(float64(value))
	case float64:
		return v.pushFloat(value)
	case []byte:
		return v.pushBytes(value, v.form >= texts)
	case json.RawMessage:
		return v.pushBytes(value, v.form == texts)
	case *big.Rat:
		digits, exact := value.FloatPrec()
		return exact && v.pushText(value.FloatString(digits))
	case time.Time:
		return v.pushText(writeTime(value, v.kind))
	case time.Duration:
		return v.pushText(writeSpan(value))
	}
	return false
}

func (v *values) pushInt(value int64) bool {
	if v.form > uints {
		return v.pushNumber(strconv.FormatInt(value, 10))
	}
	return v.pushWord(uint64(value), v.form == ints || value >= 0)
}

func (v *values) pushUint(value uint64) bool {
	if v.form > uints {
		return v.pushNumber(strconv.FormatUint(value, 10))
	}
	return v.pushWord(value, v.form == uints || value <= math.MaxInt64)
}

// pushNumber reads digits as the kind of number that the column has.
func (v *values) pushNumber(digits string) bool {
	switch v.form {
	case ints:
		value, err := strconv.ParseInt(digits, 10, 64)
		return v.pushWord(uint64(value), err == nil)
	case uints:
		value, err := strconv.ParseUint(digits, 10, 64)
		return v.pushWord(value, err == nil)
	case floats:
		value, err := strconv.ParseFloat(digits, 64)
		return err == nil && v.pushFloat(value)
	}
	return (v.kind == Number || strings.HasPrefix(string(v.kind), "decimal")) && v.pushText(digits)
}

func (v *values) pushFloat(value float64) bool {
	// The host refuses one that is too large.
	if rounded := float64(float32(value)); v.kind == Float32 && !math.IsInf(rounded, 0) {
		value = rounded
	}
	return v.pushWord(math.Float64bits(value), v.form == floats)
}

func (v *values) pushWord(word uint64, fits bool) bool {
	if fits {
		v.words = append(v.words, word)
	}
	return fits
}

func (v *values) pushText(text string) bool {
	if v.form == texts {
		v.data = append(v.data, text...)
		v.offsets = append(v.offsets, uint32(len(v.data)))
	}
	return v.form == texts
}

func (v *values) pushBytes(data []byte, fits bool) bool {
	if fits {
		v.data = append(v.data, data...)
		v.offsets = append(v.offsets, uint32(len(v.data)))
	}
	return fits
}

func (v *values) truncate(count int) {
	if v.form < texts {
		v.words = v.words[:count]
	} else {
		v.offsets, v.data = v.offsets[:count+1], v.data[:v.offsets[count]]
	}
}
