package api

import (
	"encoding"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"
)

// quote shows a user's value in an error, cut so that a huge one does not bury the message.
func quote(s string) string {
	const most = 60
	if len(s) > most {
		return strconv.Quote(strings.ToValidUTF8(s[:most], "")) + "…"
	}
	return strconv.Quote(s)
}

// unmarshalScalar reads a value that JSON may hold as a string or as a number.
func unmarshalScalar(data []byte, into encoding.TextUnmarshaler) error {
	if string(data) == "null" {
		return nil
	}
	var s string
	if len(data) > 0 && data[0] == '"' && json.Unmarshal(data, &s) == nil {
		data = []byte(s)
	}
	return into.UnmarshalText(data)
}

// checkLine accepts text that is shown in tables: one short printable line.
func checkLine(field, s string) error {
	if len(s) > maxName {
		return fmt.Errorf("%s is %d bytes long; the limit is %d", field, len(s), maxName)
	}
	if !utf8.ValidString(s) || strings.ContainsFunc(s, unicode.IsControl) {
		return fmt.Errorf("%s %s must be one line of printable UTF-8", field, quote(s))
	}
	return nil
}

// checkText accepts text that is handed to a program. JSON would silently
// replace bytes that are not UTF-8, and the kernel would stop at a NUL.
func checkText(field, s string, most Size) error {
	switch {
	case Size(len(s)) > most:
		return fmt.Errorf("%s is %d bytes long; the limit is %d", field, len(s), int64(most))
	case strings.ContainsRune(s, 0):
		return fmt.Errorf("%s holds a NUL byte; it must be text", field)
	case !utf8.ValidString(s):
		return fmt.Errorf("%s is not UTF-8 text", field)
	}
	return nil
}

// lazyRegexp compiles on first use, because start-up time is on the way of every command.
func lazyRegexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// marshalScalar writes a plain number as a JSON number, and anything else as a string.
func marshalScalar(s string) ([]byte, error) {
	if n, err := strconv.ParseUint(s, 10, 64); err == nil {
		return json.Marshal(n)
	}
	return json.Marshal(s)
}

// sortedKeys allocates nothing for an empty map, as most of a job's are.
func sortedKeys[V any](m map[string]V) []string {
	if len(m) == 0 {
		return nil
	}
	return slices.Sorted(maps.Keys(m))
}
