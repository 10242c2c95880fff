package main

import (
	"strings"

	"weir"
)

func init() { weir.RegisterFilter(apply) }

func apply(row *weir.Row) (bool, error) {
	if flag, ok := row.Int("flag"); !ok || flag != 0 {
		return false, nil
	}
	row.UpdateText("email", func(email string) string { return "***" + email[max(strings.IndexByte(email, '@'), 0):] })
	return true, nil
}

func main() {}
