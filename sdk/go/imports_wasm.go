package weir

import "errors"

//go:wasmimport weir:plugin/rows@1.0.0 [method]batch.size
func batchSize(batch uint32) uint32

//go:wasmimport weir:plugin/rows@1.0.0 [method]batch.column
func batchColumn(batch, column, result uint32)

//go:wasmimport weir:plugin/rows@1.0.0 [method]batch.gaps
func batchGaps(batch, column, kind, result uint32)

//go:wasmimport weir:plugin/rows@1.0.0 [resource-drop]batch
func dropBatch(batch uint32)

//go:wasmimport weir:plugin/rows@1.0.0 [method]output.emit
func outputEmit(output, table, inputs, count uint32)

//go:wasmimport weir:plugin/rows@1.0.0 [method]output.set
func outputSet(output, table, column, rows, count, form, first, firstCount, data, size uint32)

//go:wasmimport weir:plugin/rows@1.0.0 [method]output.set-gaps
func outputSetGaps(output, table, column, rows, count, kind uint32)

//go:wasmimport weir:plugin/rows@1.0.0 [resource-drop]output
func dropOutput(output uint32)

//go:wasmimport weir:plugin/logging@1.0.0 log
func hostLog(level, message, size uint32)

//go:wasmimport weir:plugin/http@1.0.0 send
func hostSend(method, methodSize, url, urlSize, headers, count, body, size, result uint32)

// lent is a batch that the host holds.
type lent uint32

func (b lent) size() int { return int(batchSize(uint32(b))) }

func (b lent) fetch(column int, into *values) {
	defer giveBack(borrow())
	type wireValues struct {
		_     uint8
		first list[uint64]
		data  list[byte]
	}
	result := place(wireValues{})
	batchColumn(uint32(b), uint32(column), result)
	if fetched := at[wireValues](result); into.form < texts {
		into.words = lift(fetched.first)
	} else {
		into.offsets, into.data = lift(list[uint32](fetched.first)), lift(fetched.data)
	}
}

func (b lent) gaps(column int, kind gap) []uint32 {
	defer giveBack(borrow())
	result := place(list[uint32]{})
	batchGaps(uint32(b), uint32(column), uint32(kind-null), result)
	return lift(*at[list[uint32]](result))
}

func handOver(output, table uint32, rows *emitted) {
	defer giveBack(borrow())
	inputs := lower(rows.inputs)
	outputEmit(output, table, inputs.address, inputs.length)
	for _, it := range rows.edits {
		column, rows := uint32(it.index), lower(it.rows)
		first, data := lower(it.words), lower(it.data)
		if it.form >= texts {
			first = list[uint64](lower(it.offsets))
		}
		if rows.length > 0 {
			outputSet(output, table, column, rows.address, rows.length,
				uint32(min(it.form, texts)), first.address, first.length, data.address, data.length)
		}
		for kind, rows := range [][]uint32{it.nulls, it.absents} {
			if rows := lower(rows); rows.length > 0 {
				outputSetGaps(output, table, column, rows.address, rows.length, uint32(kind))
			}
		}
	}
}

func log(level Level, message string) {
	defer giveBack(borrow())
	line := lowerText(message)
	hostLog(uint32(min(level, LevelError)), line.address, line.length)
}

func send(request Request) (*Response, error) {
	defer giveBack(borrow())
	type wireResponse struct {
		status  uint16
		headers list[pair]
		body    list[byte]
	}
	var pairs []pair
	for name, value := range request.Headers {
		pairs = append(pairs, pair{lowerText(name), lowerText(value)})
	}
	method, url, headers, body := lowerText(request.Method), lowerText(request.URL), lower(pairs), lower(request.Body)
	result := place(outcome[wireResponse]{})
	hostSend(method.address, method.length, url.address, url.length,
		headers.address, headers.length, body.address, body.length, result)
	if failed := at[outcome[wireError]](result); failed.isError {
		return nil, classified{errors.New(liftText(failed.value.message)), failed.value.class}
	}
	response := at[outcome[wireResponse]](result).value
	return &Response{int(response.status), liftPairs(response.headers), lift(response.body)}, nil
}
