package weir

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"time"
	"unsafe"
)

// A Record is a row image. Each way to read a column also returns false for NULL. Reading one that
// is not there, or as another type, fails the call when it ends.
type Record struct {
	in    *input
	index int
}

// Has is false if a partial image left the column out.
func (r *Record) Has(name string) bool {
	c := r.in.find(name)
	return c != nil && r.in.heed(c).gaps[r.index] != absent
}

// Bool reads a boolean, or an integer that is 0 or 1.
func (r *Record) Bool(name string) (value, ok bool) {
	c := r.cell(name)
	if c == nil || c.form != ints || c.words[r.index] > 1 {
		return false, r.misread(c, "bool")
	}
	return c.words[r.index] == 1, true
}

// Int reads any integer that fits.
func (r *Record) Int(name string) (int64, bool) {
	c := r.cell(name)
	if c == nil || c.form != ints && (c.form != uints || c.words[r.index] > math.MaxInt64) {
		return 0, r.misread(c, "int64")
	}
	return int64(c.words[r.index]), true
}

// Uint reads any integer that is not negative.
func (r *Record) Uint(name string) (uint64, bool) {
	c := r.cell(name)
	if c == nil || c.form != uints && (c.form != ints || c.words[r.index] > math.MaxInt64) {
		return 0, r.misread(c, "uint64")
	}
	return c.words[r.index], true
}

// Float reads a float of either size.
func (r *Record) Float(name string) (float64, bool) {
	c := r.cell(name)
	if c == nil || c.form != floats {
		return 0, r.misread(c, "float64")
	}
	return math.Float64frombits(c.words[r.index]), true
}

// Text also reads JSON, decimals and times, as they are spelled.
func (r *Record) Text(name string) (string, bool) {
	c := r.cell(name)
	if c == nil || c.form != texts {
		return "", r.misread(c, "string")
	}
	return c.text(r.index), true
}

// Bytes returns a copy.
func (r *Record) Bytes(name string) ([]byte, bool) {
	c := r.cell(name)
	if c == nil || c.form < texts {
		return nil, r.misread(c, "[]byte")
	}
	return []byte(c.text(r.index)), true
}

// Decimal is exact.
func (r *Record) Decimal(name string) (*big.Rat, bool) {
	return parse(r, name, func(text string) (*big.Rat, error) {
		value := new(big.Rat)
		return value, value.UnmarshalText([]byte(text))
	})
}

// Time reads a date, a datetime or a timestamp, in UTC. Only [Record.Text] reads a day that does
// not exist, such as 0000-00-00.
func (r *Record) Time(name string) (time.Time, bool) { return parse(r, name, readTime) }

// Duration reads a time.
func (r *Record) Duration(name string) (time.Duration, bool) { return parse(r, name, readSpan) }

// MarshalJSON gives an object of the columns that it has. Decimals and times are strings, and bytes
// are Base64.
func (r *Record) MarshalJSON() ([]byte, error) {
	var members [][]byte
	for index := range r.in.columns {
		if c := r.in.heed(r.in.column(index)); c.gaps[r.index] != absent {
			value, err := json.Marshal(c.plain(r.index))
			if err != nil {
				return nil, err
			}
			name, _ := json.Marshal(c.name)
			members = append(members, append(append(name, ':'), value...))
		}
	}
	return fmt.Appendf(nil, "{%s}", bytes.Join(members, []byte(","))), nil
}

// cell returns nil unless there is a value.
func (r *Record) cell(name string) *cells {
	c := r.in.names.quick(name)
	if c == nil {
		c = r.in.find(name)
	}
	if c == nil || c.gaps[r.index] == 0 {
		return c
	}
	if c.gaps[r.index] == absent {
		r.in.fail(Reject("the change lacks column `%s`", c.name))
	}
	return nil
}

func (r *Record) misread(c *cells, wanted string) bool {
	if c != nil {
		r.in.fail(Reject("column `%s` is %s, and cannot be read as %s", c.name, c.kind, wanted))
	}
	return false
}

func parse[T any](r *Record, name string, read func(string) (T, error)) (none T, ok bool) {
	c := r.cell(name)
	if c != nil && c.form == texts {
		if value, err := read(c.text(r.index)); err == nil {
			return value, true
		}
	}
	return none, c != nil && r.misread(c, fmt.Sprintf("%T", none))
}

// The input's data is never written to.
func (c *cells) text(row int) string {
	data := c.data[c.offsets[row]:c.offsets[row+1]]
	return unsafe.String(unsafe.SliceData(data), len(data))
}

// plain is the cell as encoding/json should see it.
func (c *cells) plain(row int) any {
	switch {
	case c.gaps[row] != 0:
		return nil
	case c.kind == Bool:
		return c.words[row] != 0
	case c.kind == JSON:
		return json.RawMessage(c.text(row))
	case c.form == ints:
		return int64(c.words[row])
	case c.form == uints:
		return c.words[row]
	case c.form == blobs:
		return []byte(c.text(row))
	case c.form == texts:
		return c.text(row)
	}
	value := math.Float64frombits(c.words[row])
	if math.IsNaN(value) || math.IsInf(value, 0) {
		return strconv.FormatFloat(value, 'g', -1, 64)
	}
	return value
}
