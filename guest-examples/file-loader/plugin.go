// Appends each table's changes to a file of JSON lines, and skips by position those that come again.
//
//	loader:
//	  plugin: file-loader/plugin.wasm
//	  config: { folder: out }
//	  allow: { dirs: [{ path: out, write: true }] }
//
// A snapshot's rows have no position, so they may be repeated after a crash.
package main

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/url"
	"os"
	"path/filepath"

	"weir"
)

type config struct{ Folder string }

type loader struct {
	folder string
	files  map[string]*file
}

// A line begins with its head.
type head struct {
	Source   string         `json:"source"`
	Position *weir.Position `json:"position,omitempty"`
}

type line struct {
	head
	Operation weir.Operation `json:"op"`
	Before    *weir.Record   `json:"before,omitempty"`
	After     *weir.Record   `json:"after,omitempty"`
}

// Positions rise within one of these.
type stream struct{ source, partition string }

// A file is its own record of what has been written, so no crash can part the two.
type file struct {
	*os.File
	read int64
	last map[stream]weir.Position
}

func init() {
	weir.RegisterLoader(func(c config) (weir.Loader, error) { return &loader{c.Folder, map[string]*file{}}, nil })
}

func (*loader) Prepare(batch *weir.Batch) ([]byte, error) {
	var lines bytes.Buffer
	for _, it := range batch.Changes {
		if err := json.NewEncoder(&lines).Encode(line{head{batch.Source, it.Position}, it.Operation, it.Before, it.After}); err != nil {
			return nil, err
		}
	}
	return lines.Bytes(), nil
}

func (l *loader) Load(table *weir.Schema, prepared []byte) error {
	f, err := l.open(table.Name)
	if err != nil {
		return err
	}
	var news []byte
	for line := range bytes.Lines(prepared) {
		if f.admit(line) {
			news = append(news, line...)
		}
	}
	_, err = f.WriteAt(news, f.read)
	f.read += int64(len(news))
	return err
}

func (l *loader) Flush() (err error) {
	for _, f := range l.files {
		err = errors.Join(err, f.Sync())
	}
	return err
}

// open also reads what other instances have added, and cuts off a line that a crash left unfinished.
func (l *loader) open(table string) (*file, error) {
	if l.files[table] == nil {
		opened, err := os.OpenFile(filepath.Join(l.folder, url.PathEscape(table)+".jsonl"), os.O_RDWR|os.O_CREATE, 0o644)
		if err != nil {
			return nil, err
		}
		l.files[table] = &file{opened, 0, map[stream]weir.Position{}}
	}
	f := l.files[table]
	for rest := bufio.NewReader(io.NewSectionReader(f, f.read, 1<<62)); ; {
		line, err := rest.ReadBytes('\n')
		if err == io.EOF {
			return f, f.Truncate(f.read)
		} else if err != nil {
			return nil, err
		}
		f.admit(line)
		f.read += int64(len(line))
	}
}

// admit notes a line's position, and says whether it is new.
func (f *file) admit(line []byte) bool {
	var h head
	if json.Unmarshal(line, &h) != nil || h.Position == nil {
		return true
	}
	at, key := *h.Position, stream{h.Source, h.Position.Partition}
	last, known := f.last[key]
	order := cmp.Or(cmp.Compare(at.Transaction, last.Transaction), cmp.Compare(at.Row, last.Row), cmp.Compare(at.Output, last.Output))
	if known && order <= 0 {
		return false
	}
	f.last[key] = at
	return true
}

func main() {}
