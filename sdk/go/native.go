//go:build !wasm

package weir

import (
	"fmt"
	"os"
)

// Natively, a plugin builds for the sake of editors, vet and its own tests.

func log(_ Level, message string) { fmt.Fprintln(os.Stderr, message) }

func send(Request) (*Response, error) {
	return nil, Fatal("only a plugin that weir runs can send requests")
}
