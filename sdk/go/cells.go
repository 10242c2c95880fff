package weir

import (
	"reflect"
	"slices"
	"unsafe"
)

// Rows travel as columns. Each is fetched when it is first read, and only written cells return.

// gap says why a cell has no value.
type gap uint8

const (
	null gap = iota + 1
	absent
)

// source is the rows that the host holds for one call.
type source interface {
	size() int
	fetch(column int, into *values)
	// Once asked for absent cells, the host leaves those rows to the guest.
	gaps(column int, kind gap) []uint32
}

// names remembers what each name stood for. A call is dear in WebAssembly, so a name is first looked
// for by its address, which for a constant is the same in every row.
type names[T any] struct {
	recent [recentNames]named[T]
	all    map[string]*T
}

const recentNames = 61

type named[T any] struct {
	address *byte
	size    int
	value   *T
}

// quick is small enough to be inlined.
func (n *names[T]) quick(name string) *T {
	address := unsafe.StringData(name)
	if it := &n.recent[uintptr(unsafe.Pointer(address))%recentNames]; it.address == address && it.size == len(name) {
		return it.value
	}
	return nil
}

func (n *names[T]) get(name string, search func() *T) *T {
	value, address := n.all[name], unsafe.StringData(name)
	if value == nil {
		if n.all == nil {
			n.all = map[string]*T{}
		}
		value = search()
		n.all[name] = value
	}
	n.recent[uintptr(unsafe.Pointer(address))%recentNames] = named[T]{address, len(name), value}
	return value
}

// cells are one column of the input.
type cells struct {
	values
	index  int
	name   string
	gaps   []gap
	heeded bool
}

type input struct {
	schema  *Schema
	source  source
	size    int
	columns []*cells
	names   names[cells]
	// Whether each column's absent cells are asked for as it is fetched.
	heedful bool
	failure
}

func newInput(schema *Schema, source source) *input {
	return &input{schema: schema, source: source, size: source.size(), columns: make([]*cells, len(schema.Columns))}
}

// find returns nil, having failed, if there is no such column.
func (in *input) find(name string) *cells {
	if found := in.names.quick(name); found != nil {
		return found
	}
	return in.names.get(name, func() *cells {
		index, err := in.schema.Index(name)
		if in.fail(err); err != nil {
			return nil
		}
		return in.column(index)
	})
}

func (in *input) column(index int) *cells {
	if in.columns[index] == nil {
		column := in.schema.Columns[index]
		c := &cells{values: newValues(column.Type), index: index, name: column.Name, gaps: make([]gap, in.size)}
		in.source.fetch(index, &c.values)
		in.mark(c, null)
		if in.heedful {
			in.heed(c)
		}
		in.columns[index] = c
	}
	return in.columns[index]
}

func (in *input) heed(c *cells) *cells {
	if !c.heeded {
		c.heeded = true
		in.mark(c, absent)
	}
	return c
}

func (in *input) mark(c *cells, kind gap) {
	for _, row := range in.source.gaps(c.index, kind) {
		c.gaps[row] = kind
	}
}

// edits are the cells written in one column. No row is in two lists.
type edits struct {
	values
	index                int
	name                 string
	rows, nulls, absents []uint32
	// The input's cells that it starts as, once an update has needed them.
	source *cells
}

// set writes to the last row.
func (e *edits) set(row uint32, value any) error {
	e.forget(row)
	switch {
	case isNull(value):
		e.nulls = append(e.nulls, row)
	case e.push(value):
		e.rows = append(e.rows, row)
	default:
		return Reject("column `%s` is %s, and cannot hold this %s", e.name, e.kind, reflect.TypeOf(value))
	}
	return nil
}

func (e *edits) forget(row uint32) {
	if endsWith(e.rows, row) {
		e.rows = e.rows[:len(e.rows)-1]
		e.truncate(len(e.rows))
	} else if endsWith(e.nulls, row) {
		e.nulls = e.nulls[:len(e.nulls)-1]
	}
}

func endsWith(rows []uint32, row uint32) bool { return len(rows) > 0 && rows[len(rows)-1] == row }

// emitted is one output's rows: where each came from, and the cells written.
type emitted struct {
	schema *Schema
	inputs []uint32
	edits  []*edits
	names  names[edits]
}

func (e *emitted) last() uint32 { return uint32(len(e.inputs) - 1) }

func (e *emitted) set(name string, value any) error {
	column, err := e.find(name)
	if err != nil {
		return err
	}
	return column.set(e.last(), value)
}

func (e *emitted) find(name string) (column *edits, err error) {
	if column = e.names.quick(name); column != nil {
		return column, nil
	}
	column = e.names.get(name, func() *edits {
		var index int
		if index, err = e.schema.Index(name); err != nil {
			return nil
		}
		return e.column(index)
	})
	return column, err
}

func (e *emitted) column(index int) *edits {
	place := slices.IndexFunc(e.edits, func(it *edits) bool { return it.index == index })
	if place < 0 {
		column := e.schema.Columns[index]
		place, e.edits = len(e.edits), append(e.edits, &edits{values: newValues(column.Type), index: index, name: column.Name})
	}
	return e.edits[place]
}

func (e *emitted) pop() {
	for _, column := range e.edits {
		column.forget(e.last())
	}
	e.inputs = e.inputs[:e.last()]
}
