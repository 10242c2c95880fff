package weir

import (
	"fmt"
	"strings"
	"time"
)

const wallClock = "2006-01-02T15:04:05.999999999"

func readTime(text string) (time.Time, error) {
	if len(text) == len(time.DateOnly) {
		return time.Parse(time.DateOnly, text)
	}
	return time.Parse(wallClock, strings.TrimSuffix(text, "Z"))
}

// A date keeps any time of day, for the host to refuse.
func writeTime(at time.Time, kind Type) string {
	switch kind.Base() {
	case Date:
		return strings.TrimSuffix(at.Format(wallClock), "T00:00:00")
	case "datetime":
		return at.Format(wallClock)
	}
	return at.UTC().Format(time.RFC3339Nano)
}

func readSpan(text string) (time.Duration, error) {
	return time.ParseDuration(strings.Replace(strings.Replace(text, ":", "h", 1), ":", "m", 1) + "s")
}

func writeSpan(span time.Duration) string {
	sign := ""
	if span < 0 {
		sign, span = "-", -span
	}
	return fmt.Sprintf("%s%d:%02d:%02d.%09d", sign, span/time.Hour, span/time.Minute%60, span/time.Second%60, span%time.Second)
}
