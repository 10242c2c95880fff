package weir

import (
	"slices"
	"time"
)

// A Message is a record of a topic, or a line of a file.
type Message struct {
	// Origin is the topic or file.
	Origin string
	Key    []byte
	// Value is nil for a tombstone.
	Value   []byte
	Headers []Header
}

// A Header is one of a message's, which may share its name with others.
type Header struct {
	Name  string
	Value []byte
}

// Changes takes those that a converter finds in a message.
type Changes struct {
	// Committed is when the source committed the message's changes that follow, if that is known.
	Committed time.Time
	message   uint32
	tables    []*emitted
	found     []found
	failure
}

type found struct {
	message, table uint32
	operation      Operation
	before, after  option[uint32]
	committed      time.Time
}

type option[T any] struct {
	some  bool
	value T
}

// Insert adds a row, in place of any with its key. The columns left out are NULL.
func (c *Changes) Insert(table *Schema, row Values) (err error) {
	change, rows := c.add(table, Insert)
	change.after, err = c.image(rows, false, row)
	return err
}

// Update needs no more than the key in before. The columns left out of after keep their values.
func (c *Changes) Update(table *Schema, before, after Values) (err error) {
	change, rows := c.add(table, Update)
	if change.before, err = c.image(rows, true, before); err == nil {
		change.after, err = c.image(rows, true, before, after)
	}
	return err
}

// Delete needs no more than the key.
func (c *Changes) Delete(table *Schema, row Values) (err error) {
	change, rows := c.add(table, Delete)
	change.before, err = c.image(rows, true, row)
	return err
}

// Truncate empties a table.
func (c *Changes) Truncate(table *Schema) { c.add(table, Truncate) }

func (c *Changes) add(schema *Schema, operation Operation) (*found, *emitted) {
	// A converter may make its schema anew for each message, or change it.
	table := slices.IndexFunc(c.tables, func(it *emitted) bool { return it.schema.equal(schema) })
	if table < 0 {
		own := schema.clone()
		rows := &emitted{schema: &own}
		for index := range own.Columns {
			rows.column(index)
		}
		table, c.tables = len(c.tables), append(c.tables, rows)
	}
	c.found = append(c.found, found{message: c.message, table: uint32(table), operation: operation, committed: c.Committed})
	return &c.found[len(c.found)-1], c.tables[table]
}

// image writes each layer over those before it.
func (c *Changes) image(rows *emitted, partial bool, layers ...Values) (option[uint32], error) {
	rows.inputs = append(rows.inputs, c.message)
	row := rows.last()
	for _, layer := range layers {
		for name, value := range layer {
			if err := rows.set(name, value); err != nil {
				c.fail(Reject("%v", err))
			}
		}
	}
	for _, column := range rows.edits {
		if partial && !endsWith(column.rows, row) && !endsWith(column.nulls, row) {
			column.absents = append(column.absents, row)
		}
	}
	return option[uint32]{true, row}, c.err
}
