package weir

import "fmt"

// In the order of the interface's cases.
type class uint8

const (
	retry class = iota
	reject
	fatal
)

type classified struct {
	error
	class class
}

func (e classified) Unwrap() error { return e.error }

// Retry is an error whose cause may pass. The pipeline waits, then goes on from its checkpoint.
func Retry(format string, args ...any) error { return classified{fmt.Errorf(format, args...), retry} }

// Reject is an error of one row or message, where others could be handled. A plain error from a
// filter, a converter or Prepare counts as one.
func Reject(format string, args ...any) error { return classified{fmt.Errorf(format, args...), reject} }

// Fatal is an error that stops the pipeline. Any other plain error counts as one, as does a panic.
func Fatal(format string, args ...any) error { return classified{fmt.Errorf(format, args...), fatal} }

// failure holds the first error of calls that return none, until the user's function is done.
type failure struct{ err error }

func (f *failure) fail(err error) {
	if f.err == nil {
		f.err = err
	}
}
