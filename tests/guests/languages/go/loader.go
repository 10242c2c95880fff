package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"weir"
)

type lines struct {
	URL, Path string
	held      []byte
}

func init() {
	weir.RegisterLoader(func(config lines) (weir.Loader, error) { return &config, nil })
}

func (*lines) Prepare(batch *weir.Batch) (out []byte, err error) {
	for _, change := range batch.Changes {
		out = fmt.Appendf(out, "%s %s", batch.Source, change.Operation)
		if row := cmp.Or(change.After, change.Before); row != nil {
			id, _ := row.Int("id")
			out = fmt.Appendf(out, " %d", id)
		}
		if change.After != nil {
			note, _ := change.After.Text("note")
			out = fmt.Appendf(out, " %s", cmp.Or(note, "NULL"))
		}
		if at := change.Position; at != nil {
			out = fmt.Appendf(out, " @%d.%d.%d", at.Transaction, at.Row, at.Output)
		}
		out = append(out, '\n')
	}
	return out, nil
}

func (l *lines) Load(_ *weir.Schema, prepared []byte) error {
	l.held = append(l.held, prepared...)
	return nil
}

func (l *lines) Flush() error {
	defer func() { l.held = nil }()
	if l.Path != "" {
		file, err := os.OpenFile(l.Path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
		if err != nil {
			return err
		}
		_, err = file.Write(l.held)
		return errors.Join(err, file.Close())
	}
	response, err := weir.Request{Method: "POST", URL: l.URL, Headers: map[string]string{"x-from": "go"}, Body: l.held}.Send()
	if err != nil {
		return err
	}
	return response.Check()
}

func main() {}
