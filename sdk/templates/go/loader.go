package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"weir"
)

type config struct{}

// logger writes each change to weir's log.
type logger struct{}

func init() {
	weir.RegisterLoader(func(config) (weir.Loader, error) { return logger{}, nil })
}

// Prepare encodes changes. It runs in parallel, and must write nothing.
func (logger) Prepare(batch *weir.Batch) (lines []byte, err error) {
	for _, change := range batch.Changes {
		row, err := json.Marshal(cmp.Or(change.After, change.Before))
		if err != nil {
			return nil, err
		}
		lines = fmt.Appendf(lines, "%s %s\n", change.Operation, row)
	}
	return lines, nil
}

// Load sends them, in order: with a weir.Request, or to a file in a granted folder.
func (logger) Load(table *weir.Schema, prepared []byte) error {
	for line := range strings.Lines(string(prepared)) {
		fmt.Printf("%s: %s", table.Name, line)
	}
	return nil
}

// Flush returns once all that was loaded is durable.
func (logger) Flush() error { return nil }

func main() {}
