package swf_test

import (
	"bytes"
	"compress/gzip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/muster/muster/internal/sim"
	"github.com/muster/muster/internal/sim/swf"
)

const (
	header = "; MaxNodes: 4 (of two CPUs)\n; MaxProcs: 8\n"
	jobs   = `1 0 9 100 2 -1 -1 4 200 -1 1 7 1 -1 -1 -1 -1 -1
2 5 9 300 3 -1 -1 -1 200 -1 1 -1 1 -1 -1 -1 -1 -1
3 5 9 100 9 -1 -1 4 200 -1 1 7 1 -1 -1 -1 -1 -1
4 5 9 100 4 -1 -1 9 200 -1 1 7 1 -1 -1 -1 -1 -1
5 5 9 100 -1 -1 -1 -1 200 -1 1 7 1 -1 -1 -1 -1 -1
6 5 9 0 2 -1 -1 4 200 -1 1 7 1 -1 -1 -1 -1 -1
7 5 9 100 2 -1 -1 4 -1 -1 1 7 1 -1 -1 -1 -1 -1
8 -1 9 100 2 -1 -1 4 200 -1 1 7 1 -1 -1 -1 -1 -1
9 5 9 1.5 8 -1 -1 8 200 -1 1 7 1 -1 -1 -1 -1 -1
`
	plain = header + jobs
)

// packed is plain, through gzip.
func packed() string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write([]byte(plain)) // a buffer takes all
	w.Close()
	return b.String()
}

// spellings are the ways in which people save one trace.
func spellings() map[string]string {
	reversed := slices.Collect(strings.Lines(plain))
	slices.Reverse(reversed)
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	replace := func(from, to string) string { return strings.ReplaceAll(plain, from, to) }
	return map[string]string{
		"plain": plain, "gzip": packed(), "BOM": "\ufeff" + plain, "UTF-16": utf16, "CRLF": replace("\n", "\r\n"), "CR": replace("\n", "\r"),
		"tabs": replace(" ", "\t"), "blank lines": replace("\n", "\n \n  "), "no last newline": strings.TrimSpace(plain),
		"floats": strings.NewReplacer(" 200 ", " 2e2 ", " 4 ", " 4.00 ", " 5 ", " 5.0 ").Replace(plain), "unsorted": strings.Join(reversed, ""),
		"MaxNodes": ";maxnodes:8\n; MaxProcs: -1\n" + jobs, "comments": replace("\n", " ; caf\xe9\n"),
	}
}

func TestRead(t *testing.T) {
	const s = time.Second
	want := &sim.Trace{Source: "t.swf", CPUs: 8, Jobs: []sim.TraceJob{
		{Number: 1, User: 7, CPUs: 4, Runtime: 100 * s, Limit: 200 * s},
		{Number: 2, User: -1, CPUs: 3, Submit: 5 * s, Runtime: 200 * s, Limit: 200 * s},
		{Number: 9, User: 7, CPUs: 8, Submit: 5 * s, Runtime: 3 * s / 2, Limit: 200 * s},
	}}
	for name, text := range spellings() {
		got, dropped, err := swf.Read("t.swf", strings.NewReader(text))
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		for i := range got.Jobs {
			got.Jobs[i].Line = 0
		}
		if dropped != 6 || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: dropped %d, and got %+v", name, dropped, got)
		}
	}
}

func TestRefusals(t *testing.T) {
	replace := func(from, to string) string { return strings.Replace(plain, from, to, 1) }
	for text, want := range map[string]string{
		"":                                      "t.swf has no jobs",
		jobs:                                    `add a line such as "; MaxProcs: 128"`,
		replace("Procs: 8", "Procs: many"):      `t.swf:2: MaxProcs is "many"`,
		replace("Procs: 8", "Procs: 1e9"):       "t.swf:2: MaxProcs",
		replace(" 300 ", " 5m "):                `t.swf:4: field 4 is "5m", which is not a number`,
		replace(" 300 ", " NaN "):               "t.swf:4: field 4",
		replace(" 300 ", " 1e18 "):              "t.swf:4: field 4 is 1e18; the limit",
		replace(" 300 3 ", " 300 3.5 "):         "t.swf:4: field 5 is 3.5, which is not a whole number",
		strings.ReplaceAll(plain, " ", ","):     "t.swf:3: a job has 18 fields",
		plain[:len(plain)-9]:                    "t.swf:11: a job has 18 fields",
		header + strings.Repeat("1 ", 100_000):  "t.swf:3: the line is longer",
		packed()[:len(packed())-20]:             "unexpected EOF",
		"\x1f\x8bnot what it claims to be here": "cannot read t.swf",
	} {
		if _, _, err := swf.Read("t.swf", strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestIs(t *testing.T) {
	for _, c := range []struct {
		name, start string
		want        bool
	}{{"A.SWF.GZ", "", true}, {"a.swf", "1 0", true}, {"stdin", "\ufeff\n; Version", true}, {"stdin", packed(), true}, {"swf.yaml", "kind: Job", false}} {
		if swf.Is(c.name, []byte(c.start)) != c.want {
			t.Errorf("%s, which starts with %q: want %v", c.name, c.start, c.want)
		}
	}
}

// FuzzRead checks that a refusal names the file, and that every job which is kept runs.
func FuzzRead(f *testing.F) {
	for _, text := range spellings() {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		trace, _, err := swf.Read("t.swf", strings.NewReader(text))
		if err != nil && !strings.Contains(err.Error(), "t.swf") {
			t.Fatalf("the error names no file: %v", err)
		}
		if err != nil || trace.CPUs > 1024 {
			return
		}
		result, err := sim.Run(&sim.Workload{Trace: trace}, sim.Options{})
		if err != nil && !strings.Contains(err.Error(), "past the year") || err == nil && result.Placements != len(trace.Jobs) {
			t.Fatalf("%d jobs gave %+v: %v", len(trace.Jobs), result, err)
		}
	})
}
