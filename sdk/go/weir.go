// Package weir makes a Go program a plugin for weir.
//
// A filter is a function of one row. weir runs both images of an update through it, and works out
// what to insert, update and delete.
//
//	func init() {
//		weir.RegisterFilter(func(row *weir.Row) (bool, error) {
//			row.UpdateText("email", strings.ToLower)
//			flag, ok := row.Int("flag")
//			return ok && flag == 0, nil
//		})
//	}
//
// Where a function takes a config, the manifest's is read into it by encoding/json. A key that it has no
// field for is an error.
package weir

import (
	"encoding/json"
	"strings"
	"time"
)

// A Filter says whether to keep a row. It must do the same whenever it is given the same row.
type Filter func(row *Row) (keep bool, err error)

// A Converter reads a message. Several run at once, so each must say all that is needed to read it.
type Converter func(message *Message, changes *Changes) error

// An Alerter passes an alert on. After a [Retry] error, it is called again.
type Alerter func(alert *Alert) error

// An Alert says that a pipeline needs people, or no longer does.
type Alert struct {
	Pipeline string
	// Kind names the condition. An alert and its resolution share it.
	Kind string
	// Severity is "warning", "critical" or "resolved".
	Severity string
	Message  string
	Raised   time.Time
	Labels   map[string]string
}

var plugin struct {
	role    string
	start   func(config string) error
	declare func(table *Table) (Filter, error)
	convert Converter
	loader  Loader
	notify  Alerter
}

// RegisterFilter registers a filter that takes no config, and adds no column or table.
func RegisterFilter(filter Filter) {
	RegisterTableFilter(func(struct{}, *Table) (Filter, error) { return filter, nil })
}

// RegisterTableFilter registers a function that shapes each table's outputs before any row moves,
// and returns that table's filter.
func RegisterTableFilter[C any](declare func(config C, table *Table) (Filter, error)) {
	register("filter", &plugin.declare, func(config C) (func(*Table) (Filter, error), error) {
		return func(table *Table) (Filter, error) { return declare(config, table) }, nil
	})
}

// RegisterConverter registers the function that makes each instance's converter.
func RegisterConverter[C any](start func(config C) (Converter, error)) {
	register("converter", &plugin.convert, start)
}

// RegisterLoader registers the function that makes each instance's loader.
func RegisterLoader[C any](start func(config C) (Loader, error)) {
	register("loader", &plugin.loader, start)
}

// RegisterAlerter registers the function that makes each instance's alerter.
func RegisterAlerter[C any](start func(config C) (Alerter, error)) {
	register("alerter", &plugin.notify, start)
}

func register[C, P any](role string, place *P, start func(C) (P, error)) {
	plugin.role = role
	plugin.start = func(text string) (err error) {
		var config C
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&config); err != nil {
			return Fatal("bad config: %w", err)
		}
		*place, err = start(config)
		return err
	}
}

// Level is how much a line in the log matters.
type Level uint32

// From least to most.
const (
	LevelDebug Level = iota
	LevelInfo
	LevelWarn
	LevelError
)

// Log writes to weir's log, under the plugin's name. What is printed goes there too, as [LevelInfo].
func Log(level Level, message string) { log(level, message) }
