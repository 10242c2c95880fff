package main

import (
	"fmt"

	"weir"
)

type config struct{}

func init() {
	weir.RegisterAlerter(func(config) (weir.Alerter, error) { return notify, nil })
}

// notify writes an alert to weir's log. A weir.Request can pass it on.
func notify(alert *weir.Alert) error {
	fmt.Printf("alert from %s: %s: %s\n", alert.Pipeline, alert.Kind, alert.Message)
	return nil
}

func main() {}
