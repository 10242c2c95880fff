package weir

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

//lint:file-ignore U1000 The host calls these.

// Every role's exports. The component keeps only those of its own.

type declaration struct {
	table  *Table
	filter Filter
}

var declared = map[uint32]declaration{}

//go:wasmexport weir:plugin/filter@1.0.0#init
func initFilter(config, size uint32) uint32 { return start("filter", text{config, size}) }

//go:wasmexport weir:plugin/filter@1.0.0#declare
func declare(id, database, databaseSize, name, nameSize, columns, width, key, keyWidth uint32) uint32 {
	table := newTable(liftSchema(wireTable{
		text{database, databaseSize}, text{name, nameSize}, list[wireColumn]{columns, width}, list[uint32]{key, keyWidth},
	}))
	err := guard(func() error {
		filter, err := plugin.declare(table)
		declared[id] = declaration{table, filter}
		return cmp.Or(table.err, err)
	})
	type wireOutput struct {
		table   wireTable
		sources list[option[uint32]]
	}
	source := func(c Column) option[uint32] { return option[uint32]{c.source > 0, uint32(c.source - 1)} }
	return reply(err, fatal, func(f *failure) list[wireOutput] {
		return lowerEach(table.outputs, func(o *Output) wireOutput {
			return wireOutput{lowerSchema(&o.Schema, f), lowerEach(o.Columns, source)}
		})
	})
}

//go:wasmexport weir:plugin/filter@1.0.0#apply
func apply(id, batch, output uint32) uint32 {
	row := newRow(declared[id].table, lent(batch))
	err := guard(func() error { return row.run(declared[id].filter) })
	if err != nil {
		err = fmt.Errorf("%s: %w", row.describe(), err)
	} else {
		for table := range row.emitted {
			handOver(output, uint32(table), &row.emitted[table])
		}
	}
	dropBatch(batch)
	dropOutput(output)
	return done(err, reject)
}

type wireMessage struct {
	origin     text
	key, value option[list[byte]]
	headers    list[pair]
}

func liftMessage(m wireMessage) *Message {
	bytes := func(it option[list[byte]]) []byte {
		if !it.some {
			return nil
		}
		return lift(it.value)
	}
	headers := liftEach(m.headers, func(it pair) Header { return Header{liftText(it.name), lift(it.value)} })
	return &Message{liftText(m.origin), bytes(m.key), bytes(m.value), headers}
}

type wireFound struct {
	message, table uint32
	change         wireChange
	committed      option[int64]
}

func lowerFound(it found) wireFound {
	change := wireChange{uint8(slices.Index(operations, it.operation)), it.before, it.after}
	return wireFound{it.message, it.table, change, option[int64]{!it.committed.IsZero(), it.committed.UnixMicro()}}
}

//go:wasmexport weir:plugin/converter@1.0.0#init
func initConverter(config, size uint32) uint32 { return start("converter", text{config, size}) }

//go:wasmexport weir:plugin/converter@1.0.0#convert
func convert(messages, count, output uint32) uint32 {
	var changes Changes
	err := guard(func() error {
		for index, message := range liftEach(list[wireMessage]{messages, count}, liftMessage) {
			changes.message, changes.Committed = uint32(index), time.Time{}
			if err := plugin.convert(message, &changes); err != nil || changes.err != nil {
				return cmp.Or(changes.err, err)
			}
		}
		for table, rows := range changes.tables {
			handOver(output, uint32(table), rows)
		}
		return nil
	})
	dropOutput(output)
	type wireConverted struct {
		tables  list[wireTable]
		changes list[wireFound]
	}
	return reply(err, reject, func(f *failure) wireConverted {
		tables := lowerEach(changes.tables, func(rows *emitted) wireTable { return lowerSchema(rows.schema, f) })
		return wireConverted{tables, lowerEach(changes.found, lowerFound)}
	})
}

type wirePosition struct {
	partition        text
	transaction, row uint64
	output           uint32
}

type wireBatch struct {
	source    text
	table     wireTable
	scope     list[pair]
	changes   list[wireChange]
	positions list[option[wirePosition]]
	images    uint32
}

func liftBatch(b *wireBatch) (*Batch, *input) {
	schema := liftSchema(b.table)
	in := newInput(&schema, lent(b.images))
	// The host does not step in for a loader that reads an absent cell.
	in.heedful = true
	record := func(image option[uint32]) *Record {
		if !image.some {
			return nil
		}
		return &Record{in, int(image.value)}
	}
	changes := liftEach(b.changes, func(c wireChange) Change {
		return Change{Operation: operations[c.operation], Before: record(c.before), After: record(c.after)}
	})
	for index, it := range b.positions.view() {
		if p := it.value; it.some {
			changes[index].Position = &Position{liftText(p.partition), p.transaction, p.row, p.output}
		}
	}
	return &Batch{liftText(b.source), &schema, liftPairs(b.scope), changes}, in
}

//go:wasmexport weir:plugin/loader@1.0.0#init
func initLoader(config, size uint32) uint32 { return start("loader", text{config, size}) }

//go:wasmexport weir:plugin/loader@1.0.0#prepare
func prepare(arguments uint32) uint32 {
	given := at[wireBatch](arguments)
	batch, in := liftBatch(given)
	var prepared []byte
	err := guard(func() (err error) {
		prepared, err = plugin.loader.Prepare(batch)
		return cmp.Or(in.err, err)
	})
	dropBatch(given.images)
	return reply(err, reject, func(*failure) list[byte] { return lower(prepared) })
}

//go:wasmexport weir:plugin/loader@1.0.0#load
func load(database, databaseSize, name, nameSize, columns, width, key, keyWidth, prepared, size uint32) uint32 {
	table := liftSchema(wireTable{
		text{database, databaseSize}, text{name, nameSize}, list[wireColumn]{columns, width}, list[uint32]{key, keyWidth},
	})
	return done(guard(func() error { return plugin.loader.Load(&table, lift(list[byte]{prepared, size})) }), fatal)
}

//go:wasmexport weir:plugin/loader@1.0.0#flush
func flush() uint32 { return done(guard(plugin.loader.Flush), fatal) }

//go:wasmexport weir:plugin/alerter@1.0.0#init
func initAlerter(config, size uint32) uint32 { return start("alerter", text{config, size}) }

//go:wasmexport weir:plugin/alerter@1.0.0#notify
func notify(pipeline, pipelineSize, kind, kindSize, severity, message, messageSize uint32, raised int64, labels, count uint32) uint32 {
	alert := &Alert{
		Pipeline: liftText(text{pipeline, pipelineSize}),
		Kind:     liftText(text{kind, kindSize}),
		Severity: []string{"resolved", "warning", "critical"}[severity],
		Message:  liftText(text{message, messageSize}),
		Raised:   time.UnixMicro(raised).UTC(),
		Labels:   liftPairs(list[pair]{labels, count}),
	}
	return done(guard(func() error { return plugin.notify(alert) }), fatal)
}
