package manifest

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
)

func objects(t testing.TB, text string) []api.Object {
	t.Helper()
	docs, err := Read("m.yaml", strings.NewReader(text))
	if err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	var objects []api.Object
	for _, doc := range docs {
		objects = append(objects, doc.Object)
	}
	return objects
}

func asJSON(t testing.TB, objects []api.Object) string {
	t.Helper()
	data, err := json.Marshal(objects)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// fixtures are files that all describe the same objects.
func fixtures(t testing.TB) map[string]string {
	t.Helper()
	paths, _ := filepath.Glob("testdata/same/*")
	files := map[string]string{}
	for _, path := range append(paths, "testdata/clean.yaml") {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		files[path] = string(data)
	}
	return files
}

func TestVariantsReadTheSame(t *testing.T) {
	const want = `[{"kind":"Job","name":"prepare","script":"#!/bin/sh\necho \"größe 😀\"\n","resources":{"cpus":0.5,"mem":1610612736},"time":"1h30m"},` +
		`{"kind":"Job","command":["sleep","10"],"env":{"COUNT":"1"},"after":[{"job":"prepare","when":"any"}],"begin":"2027-01-05T09:00:00Z",` +
		`"hold":true,"retries":2,"retryOn":["oom",75]}]`
	utf16 := func(order unicode.Endianness, s string) string {
		encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(s)
		if err != nil {
			t.Fatal(err)
		}
		return encoded
	}
	for path, text := range fixtures(t) {
		crlf := strings.ReplaceAll(text, "\n", "\r\n")
		for form, saved := range map[string]string{
			"as it is": text, "CRLF": crlf, "BOM": "\ufeff" + text, "no last newline": strings.TrimSpace(text),
			"UTF-16LE": utf16(unicode.LittleEndian, crlf), "UTF-16BE": utf16(unicode.BigEndian, text),
		} {
			if got := asJSON(t, objects(t, saved)); got != want {
				t.Errorf("%s, %s:\n got %s\nwant %s", path, form, got, want)
			}
		}
	}
}

func TestTextStaysAsWritten(t *testing.T) {
	for _, word := range []string{"no", "on", "True", "1:30", "010", "1.10", "0x1F", "1e3", "1_000", "~", "null", ".inf", "2027-01-05"} {
		job := objects(t, fmt.Sprintf("kind: Job\ncommand: [echo, %s]\nenv:\n  %[1]s: %[1]s", word))[0].(*api.Job)
		if job.Command[1] != word || job.Env[word] != word {
			t.Errorf("%s became %q and %q", word, job.Command, job.Env)
		}
	}
	job := objects(t, "{kind: Job, umask: 0027, priority: 010, env: {a: 1, A: 2}}")[0].(*api.Job)
	if job.Umask != "0027" || job.Priority != 10 || len(job.Env) != 2 {
		t.Errorf("got %+v", job)
	}
}

func TestPositionsAndIDs(t *testing.T) {
	docs, err := Read("m.yaml", strings.NewReader("- &a {kind: Job, id: 7}\n\n- <<: *a\n  id: 8\n---\nkind: Policy\n"))
	var got []string
	for _, doc := range docs {
		got = append(got, fmt.Sprint(doc.Position, " ", doc.ID))
	}
	if want := []string{"m.yaml:1 7", "m.yaml:3 8", "m.yaml:6 0"}; err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func wantError(t *testing.T, text, want string) {
	t.Helper()
	if _, err := Read("m.yaml", strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%.80q:\n got %.300v\nwant %s", text, err, want)
	}
}

func TestErrors(t *testing.T) {
	for line, want := range map[string]string{
		"comand: [a]":            `m.yaml:2: unknown field "comand": the nearest known one is "command"`,
		"cpus: 2":                `the nearest known one is "cpus", under "resources"`,
		"resources: {cpu: 2}":    `unknown field "resources.cpu": the nearest known one is "cpus"`,
		"name: a\nName: b":       `m.yaml:3: "Name" is given twice, first on line 2`,
		"env: {A: 1, A: 2}":      `"env.A" is given twice`,
		"kind: Job":              "put a line of --- between objects",
		"command: echo hi":       `m.yaml:2: command must be a list of words`,
		"command: [echo, [a]]":   "command[1] must be a single value, not a list",
		"env: [A]":               "a list of KEY=VALUE",
		"after: [12]":            "after[0] must be a mapping",
		"resources:\n  mem: 512": "m.yaml:3: resources.mem: size \"512\" would be bytes: give a unit",
		"resources: {cpus: 0}":   "resources.cpus is 0",
		"time: 1:30":             "hours or minutes",
		"begin: 01/02/2027":      "is ambiguous",
		"retries: 1.5":           "not a whole number",
		"retries: 1,000":         "not a number",
		"priority: 1e30":         "out of range",
		"id: -1":                 "out of range",
		"hold: maybe":            "neither true nor false",
		"require: !spot":         "put the value in quotes",
		"<<: 3":                  "<< must be a mapping",
		"name: a\nenv: *nowhere": "m.yaml:3: this is not valid YAML",
		"name: a\nuser: \x1b":    "m.yaml:3: this is not valid YAML",
		"env:\n\tA: b":           "m.yaml:3: this is not valid YAML or JSON: found character that cannot start any token; line 3 is indented with a tab",
		"name:\u00a0a\ntime: 1h": "line 2 has a no-break space",
		"```":                    "line 2 is a Markdown fence",
		"// note\nname: a":       "line 2 is no comment here",
		"name: caf\xe9":          "m.yaml:2: this is not UTF-8 text",
		"---\nname: a":           "m.yaml:3: the object has no kind",
		"---\nkind: Pod":         `m.yaml:3: kind "Pod" is not known`,
		"---\nhello":             `m.yaml:3: an object must be a mapping`,
	} {
		wantError(t, "kind: Job\n"+line+"\n", want)
	}
	wantError(t, "{\n\t\"kind\": \"Job\",\n\t\"title\": \"a\"\n}", `m.yaml:3: unknown field "title"`)
	wantError(t, "{\"kind\": \"Job\",\n\"kind\": \"Job\"}", "m.yaml:2: kind is given twice")
	wantError(t, `{"kind": "Job"`, "not valid YAML or JSON")
}

func TestLimits(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 20; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 10))
	}
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	for text, want := range map[string]string{
		bomb: "more values than the limit",
		"a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a,", 9) + "]": "with its aliases written out",
		"a: &a [*a]":                                     "nested deeper",
		"a: &a {<<: *a}":                                 "nested deeper",
		nested(1 << 20):                                  "nested deeper",
		"a: " + nested(1<<20):                            "nested deeper",
		"status: " + nested(maxDepth):                    "nested deeper",
		strings.Repeat("#", limit.Request+1):             "larger than the limit, 8M",
		strings.Repeat("- kind: Job\n", limit.Objects+1): "m.yaml:10001: there are more than 10000 objects",
	} {
		wantError(t, text, want)
	}
	objects(t, "kind: Job\nstatus: "+nested(maxDepth-1))
}

func TestParseTime(t *testing.T) {
	local := time.FixedZone("", 2*60*60)
	for in, want := range map[string]string{
		"2027-01-05T09:00:00Z":      "2027-01-05T09:00:00Z",
		"2027-01-05t09:00:00.5z":    "2027-01-05T09:00:00.5Z",
		"2027-01-05 09:00:00 -0500": "2027-01-05T14:00:00Z",
		"2027-01-05 09:00+08:00":    "2027-01-05T01:00:00Z",
		"2027-01-05 09:00":          "2027-01-05T07:00:00Z",
		" 2027/1/5  9:00:30 ":       "2027-01-05T07:00:30Z",
		"2027-01-05":                "2027-01-04T22:00:00Z",
		"01/02/2027":                "ambiguous",
		"1.2.27 09:00":              "ambiguous",
		"2027-02-30":                "not a time",
		"2027-01-05 09:00 PM":       "not a time",
		"tomorrow":                  "not a time",
	} {
		got, err := ParseTime(in, local)
		if err != nil && !strings.Contains(err.Error(), want) || err == nil && got.UTC().Format(time.RFC3339Nano) != want {
			t.Errorf("%q: got %v, %v; want %s", in, got, err, want)
		}
	}
}

func TestMarshal(t *testing.T) {
	const text = `kind: Job
command: [sleep, "10", "no"]
script: |
  echo a
    echo b
env:
  AT: "1:30"
umask: "0022"
resources:
  cpus: 0.5
  mem: 2G
require: '!spot'
time: 1h30m
after:
  - job: 12
    when: any
retryOn: [oom, 75]
retryDelay: 0s
`
	if got, err := Marshal(objects(t, text)[0]); err != nil || string(got) != text {
		t.Errorf("got %v:\n%s", err, got)
	}
}

func checkRoundTrip(t *testing.T, want []api.Object) {
	t.Helper()
	text, err := Marshal(want)
	if err != nil {
		t.Fatal(err)
	}
	for _, printed := range []string{string(text), asJSON(t, want)} {
		if got := objects(t, printed); len(want) > 0 && asJSON(t, got) != asJSON(t, want) {
			t.Fatalf("%s\n got %s\nwant %s", printed, asJSON(t, got), asJSON(t, want))
		}
	}
}

// FuzzText checks that any text survives being printed and applied again.
func FuzzText(f *testing.F) {
	for _, s := range []string{"", " a\nb", "\n", "a\n\n", "a \n\tb", "a\r\nb", "\x1b[0m", "\u0085", "a\u2028b", "\x7f", "\ufeff", "<<", "null", "~", "a: b", "a,b", "? a", "a\n%YAML 1.2\n---\n"} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		if utf8.ValidString(s) {
			checkRoundTrip(t, []api.Object{&api.Job{Kind: api.KindJob, Name: s, Command: []string{s}, Env: map[string]string{s: s}}})
		}
	})
}

// FuzzRead checks that a file is either refused with its name, or read into objects that can be printed and read again.
func FuzzRead(f *testing.F) {
	for _, text := range fixtures(f) {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		docs, err := Read("m.yaml", strings.NewReader(text))
		if err != nil && !strings.Contains(err.Error(), "m.yaml") {
			t.Fatalf("the error names no file: %v", err)
		}
		for _, doc := range docs {
			if doc.Object.Validate() == nil {
				checkRoundTrip(t, []api.Object{doc.Object})
			}
		}
	})
}

// wantRoundTrip requires the same valid objects of a manifest, of how that prints, and of its JSON.
func wantRoundTrip(t *testing.T, manifest, want string) {
	t.Helper()
	printed, err := Marshal(objects(t, manifest))
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{manifest, string(printed), want} {
		read := objects(t, text)
		if got := asJSON(t, read); got != want {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
		for _, o := range read {
			if err := o.Validate(); err != nil {
				t.Error(err)
			}
		}
	}
}
