package manifest

import (
	"encoding"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"unicode"

	"github.com/agnivade/levenshtein"
)

// field is a struct's field as its json tag describes it.
type field struct {
	name     string
	folded   string
	index    []int
	typ      reflect.Type
	optional bool // left out where it is empty
}

// knownFields maps a reflect.Type to its []field, since a file may hold thousands of objects.
var knownFields sync.Map

func fieldsOf(t reflect.Type) []field {
	if known, ok := knownFields.Load(t); ok {
		return known.([]field)
	}
	var fields []field
	for _, f := range reflect.VisibleFields(t) {
		if name, options, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" && name != "-" {
			fields = append(fields, field{name, fold(name), f.Index, f.Type, strings.Contains(options, "omit")})
		}
	}
	knownFields.Store(t, fields)
	return fields
}

func findField(t reflect.Type, key string) (*field, bool) {
	fields, folded := fieldsOf(t), fold(key)
	for i := range fields {
		if fields[i].folded == folded {
			return &fields[i], true
		}
	}
	return nil, false
}

// fold makes retryOn, retry-on and RETRY_ON one key.
func fold(key string) string {
	folded := true
	for i := 0; i < len(key) && folded; i++ {
		folded = key[i] >= 'a' && key[i] <= 'z'
	}
	if folded {
		return key
	}
	return strings.Map(func(r rune) rune {
		if r == '-' || r == '_' {
			return -1
		}
		return unicode.ToLower(r)
	}, strings.TrimSpace(key))
}

// suggest names the field of t that an unknown key most likely meant. That may
// be one a level down, as when cpus is written beside resources.
func suggest(t reflect.Type, key string) string {
	const longest = 100 // the cost of a distance grows with the length
	key = fold(key[:min(len(key), longest)])
	var best string
	least := longest + 1
	consider := func(f field, advice string) {
		if distance := levenshtein.ComputeDistance(key, f.folded); distance < least {
			best, least = advice, distance
		}
	}
	for _, f := range fieldsOf(t) {
		consider(f, fmt.Sprintf("%q", f.name))
	}
	for _, f := range fieldsOf(t) {
		if f.typ.Kind() == reflect.Struct && !isScalar(f.typ) {
			for _, inner := range fieldsOf(f.typ) {
				consider(inner, fmt.Sprintf("%q, under %q", inner.name, f.name))
			}
		}
	}
	return best
}

func isScalar(t reflect.Type) bool {
	_, is := reflect.Zero(reflect.PointerTo(t)).Interface().(encoding.TextUnmarshaler)
	return is
}
