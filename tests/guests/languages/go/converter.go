package main

import (
	"fmt"
	"strings"
	"time"

	"weir"
)

type config struct{ Table string }

func init() {
	weir.RegisterConverter(func(c config) (weir.Converter, error) {
		columns := []weir.Column{{Name: "id", Type: weir.Int64}, {Name: "name", Type: weir.Text}, {Name: "raw", Type: weir.Bytes}}
		return verbs{&weir.Schema{Name: c.Table, Columns: columns, Key: []string{"id"}}}.convert, nil
	})
}

type verbs struct{ table *weir.Schema }

func (v verbs) convert(message *weir.Message, changes *weir.Changes) error {
	var verb, name string
	var id int64
	_, _ = fmt.Fscan(strings.NewReader(string(message.Value)), &verb, &id, &name)
	changes.Committed = time.UnixMilli(1_700_000_000_250)
	switch verb {
	case "insert":
		return changes.Insert(v.table, weir.Values{"id": id, "name": name, "raw": message.Value})
	case "name":
		return changes.Update(v.table, weir.Values{"id": id}, weir.Values{"name": name})
	case "delete":
		return changes.Delete(v.table, weir.Values{"id": id})
	case "truncate":
		changes.Truncate(v.table)
		return nil
	}
	return fmt.Errorf("unknown verb in %s", message.Origin)
}

func main() {}
