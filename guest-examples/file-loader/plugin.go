// Appends each table's changes to a file of JSON lines, and skips by position those that come again.
//
//	loader:
//	  plugin: file-loader/plugin.wasm
//	  config: { folder: out }
//	  allow: { dirs: [{ path: out, write: true }] }
//
// Changes come again only to a new instance, which learns from the end of each file what is there
// already. So no crash can part a file from its record. A change is written twice only if it is a
// snapshot's, which has no position, or lies further back than that.
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/url"
	"os"
	"path/filepath"

	"weir"
)

const tailBytes = 32 << 20

type config struct{ Folder string }

type loader struct {
	folder string
	files  map[string]*file
}

// All that stands before `op` is a line's head, which names its change.
type line struct {
	Source    string         `json:"source"`
	Position  *weir.Position `json:"position,omitempty"`
	Operation weir.Operation `json:"op"`
	Before    *weir.Record   `json:"before,omitempty"`
	After     *weir.Record   `json:"after,omitempty"`
}

type file struct {
	*os.File
	heads map[string]bool
}

func init() {
	weir.RegisterLoader(func(c config) (weir.Loader, error) { return &loader{c.Folder, map[string]*file{}}, nil })
}

func (*loader) Prepare(batch *weir.Batch) ([]byte, error) {
	var lines bytes.Buffer
	for _, it := range batch.Changes {
		if err := json.NewEncoder(&lines).Encode(line{batch.Source, it.Position, it.Operation, it.Before, it.After}); err != nil {
			return nil, err
		}
	}
	return lines.Bytes(), nil
}

func (l *loader) Load(table *weir.Schema, prepared []byte) error {
	f := l.files[table.Name]
	if f == nil {
		var err error
		if f, err = open(filepath.Join(l.folder, url.PathEscape(table.Name)+".jsonl")); err != nil {
			return err
		}
		l.files[table.Name] = f
	}
	var news []byte
	for line := range bytes.Lines(prepared) {
		if !f.heads[string(head(line))] {
			news = append(news, line...)
		}
	}
	_, err := f.Write(news)
	return err
}

func (l *loader) Flush() (err error) {
	for _, f := range l.files {
		err = errors.Join(err, f.Sync())
	}
	return err
}

// open also cuts off a line that a crash left unfinished.
func open(path string) (*file, error) {
	opened, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	size, err := opened.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	start := max(size-tailBytes, 0)
	tail := make([]byte, size-start)
	if _, err := opened.ReadAt(tail, start); err != nil {
		return nil, err
	}
	tail = tail[:bytes.LastIndexByte(tail, '\n')+1]
	f := &file{opened, map[string]bool{}}
	for line := range bytes.Lines(tail) {
		if it := head(line); bytes.HasSuffix(it, []byte("}")) {
			f.heads[string(it)] = true
		}
	}
	return f, f.Truncate(start + int64(len(tail)))
}

// head ends with a brace only if there is a position.
func head(line []byte) []byte {
	head, _, _ := bytes.Cut(line, []byte(`,"op":`))
	return head
}

func main() {}
