package weir

import (
	"cmp"
	"fmt"
	"math/big"
	"slices"
	"strings"
)

// A Row is the image that a filter is looking at, and is of no use after the call. Reading gives
// the values that came in, and writing changes those that go out.
type Row struct {
	Record
	table   *Table
	emitted []emitted
}

// Values are some of a row's columns, each with a value that [Row.Set] would take.
type Values map[string]any

// Set takes nil for NULL, or a value of any type that a column can be read as.
func (r *Row) Set(name string, value any) {
	if err := r.emitted[0].set(name, value); err != nil {
		r.in.fail(err)
	}
}

// UpdateText replaces the text that would go out with what change makes of it, unless it is NULL or
// left out.
func (r *Row) UpdateText(name string, change func(string) string) {
	out, row := r.emitted[0].names.quick(name), r.emitted[0].last()
	if out == nil || out.source == nil {
		if out = r.updatable(name); out == nil {
			return
		}
	}
	var text string
	switch {
	case endsWith(out.rows, row):
		text = change(string(out.data[out.offsets[len(out.rows)-1]:]))
	case endsWith(out.nulls, row) || out.source.gaps[r.index] != 0:
		return
	default:
		text = change(out.source.text(r.index))
	}
	if endsWith(out.rows, row) || endsWith(out.nulls, row) {
		out.forget(row)
	}
	out.pushText(text)
	out.rows = append(out.rows, row)
}

// updatable returns nil, having failed, unless the output has such a column of text.
func (r *Row) updatable(name string) *edits {
	out, err := r.emitted[0].find(name)
	if err == nil && out.form != texts {
		err = Reject("column `%s` is %s, and cannot be read as string", out.name, out.kind)
	}
	if r.in.fail(err); err != nil {
		return nil
	}
	if source := r.emitted[0].schema.Columns[out.index].source; source > 0 {
		out.source = r.in.heed(r.in.column(source - 1))
	} else if out.source == nil {
		out.source = &cells{gaps: slices.Repeat([]gap{null}, r.in.size)}
	}
	return out
}

// Emit adds a row to a table from [Table.AddOutput], whether or not this one is kept.
func (r *Row) Emit(output *Output, values Values) {
	if output.input != r.table || output.index == 0 {
		r.in.fail(Fatal("rows can be emitted only to an added output"))
		return
	}
	rows := &r.emitted[output.index]
	rows.inputs = append(rows.inputs, uint32(r.index))
	for name, value := range values {
		r.in.fail(rows.set(name, value))
	}
}

func newRow(table *Table, source source) *Row {
	row := &Row{Record: Record{in: newInput(&table.Schema, source)}, table: table}
	for _, output := range table.outputs {
		row.emitted = append(row.emitted, emitted{schema: &output.Schema})
	}
	return row
}

// run takes the row through the whole batch.
func (r *Row) run(filter Filter) error {
	kept := &r.emitted[0]
	kept.inputs = make([]uint32, 0, r.in.size)
	for ; r.index < r.in.size; r.index++ {
		kept.inputs = append(kept.inputs, uint32(r.index))
		keep, err := filter(r)
		if r.in.err != nil || err != nil {
			return cmp.Or(r.in.err, err)
		}
		if !keep {
			kept.pop()
		}
	}
	return nil
}

func (r *Row) describe() string {
	var key []string
	for _, name := range r.table.Key {
		key = append(key, fmt.Sprint(name, " = ", r.in.find(name).plain(r.index)))
	}
	if key == nil {
		return "in a row"
	}
	return "in the row with " + strings.Join(key, ", ")
}

// isNull also knows what the ways to read a column return for NULL.
func isNull(value any) bool {
	switch value := value.(type) {
	case *big.Rat:
		return value == nil
	case []byte:
		return value == nil
	}
	return value == nil
}
