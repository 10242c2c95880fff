package main

import (
	"strings"

	"weir"
)

var pairs = &weir.Schema{
	Name:    "pairs",
	Columns: []weir.Column{{Name: "name", Type: weir.Text}, {Name: "value", Type: weir.Text}},
	Key:     []string{"name"},
}

type config struct{}

func init() {
	weir.RegisterConverter(func(config) (weir.Converter, error) { return convert, nil })
}

// convert reads messages such as `colour=red`.
func convert(message *weir.Message, changes *weir.Changes) error {
	name, value, ok := strings.Cut(string(message.Value), "=")
	if !ok {
		return weir.Reject("the message has no `=`")
	}
	return changes.Insert(pairs, weir.Values{"name": name, "value": value})
}

func main() {}
