package main

import (
	"math/big"
	"slices"
	"strings"
	"time"

	"weir"
)

type config struct{ Suffix string }

func init() {
	weir.RegisterTableFilter(func(c config, table *weir.Table) (weir.Filter, error) {
		switch table.Name {
		case "every":
			return func(row *weir.Row) (bool, error) { return every(row, c.Suffix) }, nil
		case "users":
			table.Output.Name = "people"
			table.Output.Remove("secret")
			table.Output.Add("domain", weir.Text)
			tags := table.AddOutput("tags")
			tags.Copy("id")
			tags.Add("tag", weir.Text)
			tags.Key = []string{"id", "tag"}
			return func(row *weir.Row) (bool, error) { return user(row, tags) }, nil
		}
		_, err := table.Index("note")
		return func(row *weir.Row) (bool, error) {
			row.UpdateText("note", func(it string) string { return it + "/" })
			row.UpdateText("NOTE", func(it string) string { return it + "go" })
			return true, nil
		}, err
	})
}

func update[T any](row *weir.Row, name string, read func(string) (T, bool), change func(T) T) {
	if row.Has(name) {
		if value, ok := read(name); ok {
			row.Set(name, change(value))
		}
	}
}

func every(row *weir.Row, suffix string) (bool, error) {
	update(row, "yes", row.Bool, func(it bool) bool { return !it })
	update(row, "big", row.Int, func(it int64) int64 { return it + 1 })
	update(row, "huge", row.Uint, func(it uint64) uint64 { return it - 1 })
	update(row, "single", row.Float, func(it float64) float64 { return it * 2 })
	update(row, "double", row.Float, func(it float64) float64 { return it / 2 })
	update(row, "price", row.Decimal, func(it *big.Rat) *big.Rat { return it.Neg(it) })
	row.UpdateText("name", func(it string) string { return it + suffix })
	update(row, "blob", row.Bytes, func(it []byte) []byte { slices.Reverse(it); return it })
	row.UpdateText("doc", func(it string) string { return "[" + it + "]" })
	update(row, "day", row.Time, func(it time.Time) time.Time { return it.AddDate(0, 0, 1) })
	update(row, "span", row.Duration, func(it time.Duration) time.Duration { return -it })
	update(row, "at", row.Time, func(it time.Time) time.Time { return it })
	update(row, "instant", row.Time, func(it time.Time) time.Time { return it.Add(time.Second) })
	return true, nil
}

func user(row *weir.Row, tags *weir.Output) (bool, error) {
	email, _ := row.Text("EMAIL")
	if _, domain, ok := strings.Cut(email, "@"); ok {
		row.Set("domain", domain)
	} else {
		row.Set("email", nil)
	}
	all, _ := row.Text("tags")
	for _, tag := range strings.Fields(all) {
		row.Emit(tags, weir.Values{"tag": tag})
	}
	flag, ok := row.Int("flag")
	switch flag {
	case 6:
		return false, weir.Fatal("no more")
	case 7:
		return false, weir.Reject("not this one")
	case 8:
		panic("too much")
	case 9:
		row.Set("flag", "nine")
	}
	return ok && flag == 0, nil
}

func main() {}
