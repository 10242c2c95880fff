package main

import (
	"fmt"

	"weir"
)

type post struct{ URL string }

func init() {
	weir.RegisterAlerter(func(config post) (weir.Alerter, error) { return config.notify, nil })
}

func (p post) notify(it *weir.Alert) error {
	line := fmt.Appendf(nil, "%d %s %s %s %s", it.Raised.Unix(), it.Pipeline, it.Kind, it.Severity, it.Message)
	response, err := weir.Request{Method: "POST", URL: p.URL, Body: line}.Send()
	if err != nil {
		return err
	}
	return response.Check()
}

func main() {}
