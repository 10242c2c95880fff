package weir

import (
	"fmt"
	"slices"
	"strings"
)

// The interface's types, as they lie in memory.

type wireType struct {
	kind uint8
	// Digits in the first word, or else a name.
	detail text
}

type wireColumn struct {
	name               text
	kind               wireType
	nullable, volatile bool
}

type wireTable struct {
	database, name text
	columns        list[wireColumn]
	key            list[uint32]
}

type wireChange struct {
	operation     uint8
	before, after option[uint32]
}

type wireError struct {
	class   class
	message text
}

type pair struct{ name, value text }

// Each in the order of the interface's cases. The last kind, `other`, follows these.
var (
	kinds = []Type{
		Bool, Int16, Int32, Int64, Uint64, Float32, Float64, "decimal", Text, Bytes, JSON, Date,
		"time", "datetime", "timestamp",
	}
	operations = []Operation{Insert, Update, Delete, Snapshot, Truncate}
)

func liftType(t wireType) Type {
	if int(t.kind) == len(kinds) {
		return Type(liftText(t.detail))
	}
	switch kind := kinds[t.kind]; kind {
	case "decimal":
		return Decimal(int(uint16(t.detail.address)), int(t.detail.address>>16))
	case "time", "datetime", "timestamp":
		return Type(fmt.Sprintf("%s(%d)", kind, uint8(t.detail.address)))
	default:
		return kind
	}
}

func lowerType(t Type) wireType {
	kind := slices.Index(kinds, t.Base())
	var precision, scale uint16
	if digits := strings.TrimPrefix(string(t), string(t.Base())); digits != "" {
		// A time has only the first.
		_, _ = fmt.Sscanf(digits, "(%d,%d)", &precision, &scale)
	}
	if kind < 0 {
		return wireType{uint8(len(kinds)), lowerText(string(t))}
	}
	return wireType{uint8(kind), text{address: uint32(precision) | uint32(scale)<<16}}
}

func liftSchema(t wireTable) Schema {
	columns := liftEach(t.columns, func(c wireColumn) Column {
		return Column{Name: liftText(c.name), Type: liftType(c.kind), NotNull: !c.nullable, Volatile: c.volatile}
	})
	key := liftEach(t.key, func(index uint32) string { return columns[index].Name })
	return Schema{liftText(t.database), liftText(t.name), columns, key}
}

func lowerSchema(s *Schema, f *failure) wireTable {
	columns := lowerEach(s.Columns, func(c Column) wireColumn {
		return wireColumn{lowerText(c.Name), lowerType(c.Type), !c.NotNull, c.Volatile}
	})
	key := lowerEach(s.Key, func(name string) uint32 {
		index, err := s.Index(name)
		f.fail(err)
		return uint32(index)
	})
	return wireTable{lowerText(s.Database), lowerText(s.Name), columns, key}
}

func liftPairs(pairs list[pair]) map[string]string {
	lifted := map[string]string{}
	for _, it := range pairs.view() {
		lifted[liftText(it.name)] = liftText(it.value)
	}
	return lifted
}
