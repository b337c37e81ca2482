package api

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
)

// reading is an input with the text that it is written back as, or else a piece of its error.
type reading struct{ in, want, wantErr string }

func checkReadings[T fmt.Stringer](t *testing.T, parse func(string) (T, error), readings []reading) {
	t.Helper()
	for _, r := range readings {
		got, err := parse(r.in)
		checkError(t, quote(r.in), err, r.wantErr)
		if err == nil && r.wantErr == "" && got.String() != r.want {
			t.Errorf("%s reads as %q, want %q", quote(r.in), got, r.want)
		}
	}
}

// checkError wants no error if want is empty, and else a short one that contains it.
func checkError(t *testing.T, what string, err error, want string) {
	t.Helper()
	const longest = 400
	switch {
	case want == "" && err != nil:
		t.Errorf("%s: %v", what, err)
	case want == "":
	case err == nil || !strings.Contains(err.Error(), want):
		t.Errorf("%s: error %v, want one with %q", what, err, want)
	case len(err.Error()) > longest:
		t.Errorf("%s: the error is %d bytes long", what, len(err.Error()))
	}
}

// fuzzReadings checks that whatever is read comes back the same from its text and from JSON.
func fuzzReadings[T fmt.Stringer](f *testing.F, parse func(string) (T, error), seeds []reading) {
	for _, r := range seeds {
		f.Add(r.in)
	}
	f.Fuzz(func(t *testing.T, in string) {
		first, err := parse(in)
		if err != nil {
			return
		}
		if again, err := parse(first.String()); err != nil || again.String() != first.String() {
			t.Fatalf("%q is written %q, which reads as %q, %v", in, first, again, err)
		}
		var decoded T
		data, err := json.Marshal(first)
		if err == nil {
			err = json.Unmarshal(data, &decoded)
		}
		if err != nil || decoded.String() != first.String() {
			t.Fatalf("%q is %s in JSON, which reads as %q, %v", in, data, decoded, err)
		}
	})
}

func TestJSONForms(t *testing.T) {
	const loose = `{"kind":"job","command":["x"],"resources":{"cpus":"500m","mem":"1.5G"},"time":"1:30:00","array":7,
		"after":[{"job":"12"},{"job":"prepare"}],"retryOn":["OOM","75"]}`
	const want = `{"kind":"job","command":["x"],"resources":{"cpus":0.5,"mem":1610612736},"time":"1h30m","array":"7",` +
		`"after":[{"job":12},{"job":"prepare"}],"retryOn":["oom",75]}`
	var first, second AnyObject
	if err := json.Unmarshal([]byte(loose), &first); err != nil {
		t.Fatal(err)
	}
	got, err := json.Marshal(first)
	if err != nil || string(got) != want {
		t.Fatalf("got %s, %v\nwant %s", got, err, want)
	}
	if err := json.Unmarshal(got, &second); err != nil || !reflect.DeepEqual(first, second) {
		t.Errorf("read again: %+v, %v", second.Object, err)
	}
}

func TestJSONRefusals(t *testing.T) {
	for in, want := range map[string]string{
		`{"kind":"Pod"}`:                          "is not known",
		`{}`:                                      "is not known",
		`{"kind":"Job","comand":[]}`:              "unknown field",
		`{"kind":"Job","time":90}`:                "has no unit",
		`{"kind":"Job","resources":{"mem":-1}}`:   "not a size",
		`{"kind":"Job","resources":{"cpus":[1]}}`: "not a number of CPUs",
	} {
		checkError(t, in, json.Unmarshal([]byte(in), new(AnyObject)), want)
	}
}
