package weir

import (
	"fmt"
	"slices"
	"strings"
)

// Type is a column's type, spelled as in a manifest.
type Type string

// The types that take no digits. Number is a decimal of any size.
const (
	Bool    Type = "bool"
	Int16   Type = "int16"
	Int32   Type = "int32"
	Int64   Type = "int64"
	Uint64  Type = "uint64"
	Float32 Type = "float32"
	Float64 Type = "float64"
	Number  Type = "number"
	Text    Type = "text"
	Bytes   Type = "bytes"
	JSON    Type = "json"
	Date    Type = "date"
)

// Decimal has precision digits, of which scale follow the point.
func Decimal(precision, scale int) Type { return Type(fmt.Sprintf("decimal(%d,%d)", precision, scale)) }

// Time is a signed span, with so many decimals of a second.
func Time(digits int) Type { return Type(fmt.Sprintf("time(%d)", digits)) }

// DateTime is a day and a time of day, in no zone.
func DateTime(digits int) Type { return Type(fmt.Sprintf("datetime(%d)", digits)) }

// Timestamp is an instant.
func Timestamp(digits int) Type { return Type(fmt.Sprintf("timestamp(%d)", digits)) }

// Base is the type without its digits, such as "decimal".
func (t Type) Base() Type {
	base, _, _ := strings.Cut(string(t), "(")
	return Type(base)
}

// A Column describes one column of a table.
type Column struct {
	Name    string
	Type    Type
	NotNull bool
	// Volatile says that its value is not a function of the row, and so never used to recognise one.
	Volatile bool
	// The input's column that it starts as, counted from one.
	source int
}

// A Schema describes a table. One without a key is a bag of rows.
type Schema struct {
	Database string
	Name     string
	Columns  []Column
	Key      []string
}

// Index finds a column, in any letter case where that is unambiguous.
func (s *Schema) Index(name string) (int, error) {
	if index := slices.IndexFunc(s.Columns, func(c Column) bool { return c.Name == name }); index >= 0 {
		return index, nil
	}
	var names []string
	var alike []int
	for index, column := range s.Columns {
		names = append(names, column.Name)
		if strings.EqualFold(column.Name, name) {
			alike = append(alike, index)
		}
	}
	if len(alike) != 1 {
		return 0, Fatal("column `%s` is not in the table, which has %s", name, strings.Join(names, ", "))
	}
	return alike[0], nil
}

func (s *Schema) clone() Schema {
	return Schema{s.Database, s.Name, slices.Clone(s.Columns), slices.Clone(s.Key)}
}

func (s *Schema) equal(other *Schema) bool {
	return s.Name == other.Name && s.Database == other.Database &&
		slices.Equal(s.Columns, other.Columns) && slices.Equal(s.Key, other.Key)
}

// A Table is what a filter's rows come from.
type Table struct {
	Schema
	// Output is where kept rows go. It starts as a copy of this table.
	Output  *Output
	outputs []*Output
	failure
}

// An Output is a table that comes out of a filter. Its Name and Key may be assigned.
type Output struct {
	Schema
	input *Table
	index int
}

func newTable(schema Schema) *Table {
	table := &Table{Schema: schema}
	table.Output = table.AddOutput(schema.Name)
	table.Output.Schema = schema.clone()
	for index := range schema.Columns {
		table.Output.Columns[index].source = index + 1
	}
	return table
}

// AddOutput adds a table to emit rows to. It starts with no columns and no key.
func (t *Table) AddOutput(name string) *Output {
	output := &Output{Schema{Database: t.Database, Name: name}, t, len(t.outputs)}
	t.outputs = append(t.outputs, output)
	return output
}

// Add adds a column that is NULL unless it is set.
func (o *Output) Add(name string, kind Type) {
	o.Columns = append(o.Columns, Column{Name: name, Type: kind})
}

// AddVolatile adds a column whose value is not a function of the row, such as the time of day.
func (o *Output) AddVolatile(name string, kind Type) {
	o.Columns = append(o.Columns, Column{Name: name, Type: kind, Volatile: true})
}

// Copy adds a column that starts with the values of the input's of that name.
func (o *Output) Copy(name string) {
	index, err := o.input.Index(name)
	if o.input.fail(err); err == nil {
		column := o.input.Columns[index]
		column.source = index + 1
		o.Columns = append(o.Columns, column)
	}
}

// Remove takes a column out.
func (o *Output) Remove(name string) {
	index, err := o.Index(name)
	if o.input.fail(err); err == nil {
		o.Columns = slices.Delete(o.Columns, index, index+1)
	}
}
