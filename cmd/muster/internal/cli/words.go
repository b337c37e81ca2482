package cli

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/muster/muster/api"
	"github.com/muster/muster/cmd/muster/internal/terminal"
)

// printable writes control characters as escapes, so that one user's text cannot
// move another's cursor, or forge a row of a table.
func printable(s string) string { return terminal.Printable(s) }

// shorten cuts s to at most width characters.
func shorten(s string, width int) string {
	if utf8.RuneCountInString(s) <= width {
		return s
	}
	return fmt.Sprintf("%.*s…", width-1, s)
}

// elapsed is the time from start to end, or to now if end is zero.
func elapsed(start, end time.Time) string {
	if start.IsZero() {
		return ""
	}
	if end.IsZero() {
		end = time.Now()
	}
	return api.Duration(max(end.Sub(start), 0).Round(time.Second)).String()
}

func timestamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format("2006-01-02T15:04:05")
}

func optional(n *int) string {
	if n == nil {
		return ""
	}
	return strconv.Itoa(*n)
}

func cpusInWords(n api.CPUs) string {
	if n == api.CPU {
		return "1 CPU"
	}
	return n.String() + " CPUs"
}

// roundedCPUs is for what is measured, whose thousandths are noise.
func roundedCPUs(n api.CPUs) string {
	const step = api.CPU / 100
	return ((n + step/2) / step * step).String()
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

func firstFew(names []string) string {
	const few = 3
	if len(names) > few {
		return strings.Join(names[:few], ",") + " and more"
	}
	return strings.Join(names, ",")
}

func ifKnown(known bool, text string) string {
	if !known {
		return ""
	}
	return text
}

// decimal never writes an exponent.
func decimal(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }
