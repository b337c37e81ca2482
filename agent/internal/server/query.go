package server

import (
	"cmp"
	"encoding"
	"net/url"
	"strconv"

	"github.com/muster/muster/api"
)

// query reads a request's parameters, and remembers the first that is wrong.
type query struct {
	values url.Values
	err    error
}

func (q *query) all(key string) []string {
	values := q.values[key]
	delete(q.values, key)
	return values
}

func (q *query) text(key string) string { return cmp.Or(q.all(key)...) }

func (q *query) fail(key string, err error) {
	if err != nil && q.err == nil {
		q.err = api.Invalid.Errorf("parameter %s: %v", key, err)
	}
}

func (q *query) flag(key string) bool {
	bare := strconv.FormatBool(q.values.Has(key))
	on, err := strconv.ParseBool(cmp.Or(q.text(key), bare))
	q.fail(key, err)
	return on
}

// number reads a number that is not negative and fits in so many bits.
func (q *query) number(key string, bits int) int {
	n, err := strconv.ParseUint(cmp.Or(q.text(key), "0"), 10, bits)
	q.fail(key, err)
	return int(n)
}

func (q *query) parse(key string, into encoding.TextUnmarshaler) {
	if text := q.text(key); text != "" {
		q.fail(key, into.UnmarshalText([]byte(text)))
	}
}

// finish refuses what was wrong, and any parameter that nothing has read.
func (q *query) finish() error {
	for key := range q.values {
		return cmp.Or(q.err, api.Invalid.Errorf("parameter %q is not known here", key))
	}
	return q.err
}
