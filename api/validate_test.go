package api

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/muster/muster/internal/limit"
)

// jobCases holds fields in JSON, over those of a valid job, with a piece of the error or "".
var jobCases = []struct{ fields, wantErr string }{
	{`"name":"größe 1"`, ""},
	{`"kind":"Node"`, "where Job is expected"},
	{`"name":"a\u001b[2J"`, "printable"},
	{`"labels":{"a b":"c"}`, "label key"},
	{`"labels":{"a":"b,c"}`, "of label a"},
	{`"command":[]`, "needs a command"},
	{`"command":[""]`, "empty word"},
	{`"command":["echo",""]`, ""},
	{`"command":["a\u0000"]`, "NUL"},
	{`"script":"true"`, "not both"},
	{`"command":[],"script":" \n"`, "not empty"},
	{`"command":[],"script":"true","args":["a"]`, ""},
	{`"args":["a"]`, "args go with a script"},
	{`"env":{"A=B":"c"}`, "not the name"},
	{`"env":{"":"c"}`, "not the name"},
	{`"chdir":"data"`, "absolute"},
	{`"output":"%j-%a-%t-%x-%u-%N-%%"`, ""},
	{`"output":"%A"`, "unknown pattern"},
	{`"output":"100%"`, "unknown pattern"},
	{`"umask":"777"`, ""},
	{`"umask":"1000"`, "octal"},
	{`"umask":"08"`, "octal"},
	{`"resources":{"cpus":0.01,"mem":"1M"}`, ""},
	{`"resources":{"cpus":0.009}`, "the least is 0.01"},
	{`"resources":{"mem":512}`, "give a unit"},
	{`"priority":-1000000`, ""},
	{`"priority":1000001`, "outside"},
	{`"begin":"1970-01-01T00:00:00Z"`, "year 1970"},
	{`"after":[{"job":0}]`, "needs a job"},
	{`"after":[{"job":1,"when":"done"}]`, "it must be success"},
	{`"after":[{"job":1,"when":"each"}]`, "must be an array"},
	{`"after":[{"job":1,"when":"each"}],"array":"1-2"`, ""},
	{`"retries":-1`, "from 0 to"},
	{`"retryOn":["oom"]`, "retries must be at least 1"},
	{`"retries":1,"retryOn":["lost",255]`, ""},
	{`"retries":1,"retryOn":[0]`, "neither"},
	{`"retries":1,"retryOn":[256]`, "neither"},
	{`"retries":1,"retryOn":["cancelled"]`, "neither"},
	{`"retries":1,"oomGrowth":2`, "must name mem"},
	{`"retries":1,"oomGrowth":0.5,"resources":{"mem":"1G"}`, "from 1 to 100"},
	{`"retries":1,"oomGrowth":2,"resources":{"mem":"1G"},"retryOn":[1]`, "must list oom"},
	{`"notify":{"when":["failed"]}`, "needs a command"},
	{`"notify":{"when":["running"],"command":["x"]}`, "can tell of"},
	{`"resources":{"gpus":8}`, ""},
	{`"resources":{"gpus":1.5}`, "whole number"},
	{`"tasks":8,"nodes":2,"minTasks":4,"launch":"first"`, ""},
	{`"nodes":2`, ""},
	{`"tasks":-1`, "negative"},
	{`"tasks":10001`, "the limit is 10000"},
	{`"tasks":2,"array":"1-2"`, "not both"},
	{`"tasks":2,"nodes":3`, "cannot be spread"},
	{`"nodes":2,"minTasks":3`, "only 2 tasks"},
	{`"minTasks":1`, "apply to a gang"},
	{`"tasks":2,"minTasks":1,"runAll":true`, ""},
	{`"tasks":2,"runAll":true`, "must have minTasks"},
	{`"tasks":2,"minTasks":1,"runAll":true,"launch":"first"`, "not launch: first"},
	{`"launch":"first"`, "apply to a gang"},
	{`"tasks":2,"launch":"all"`, "one of [each first]"},
	{`"command":[],"roles":[{"name":"a","command":["x"]},{"name":"b","tasks":2,"command":["y"],"resources":{"gpus":1}}]`, ""},
	{`"command":[],"roles":[{"name":"a","command":["x"]},{"name":"b"}]`, "needs a command"},
	{`"command":[],"launch":"first","roles":[{"name":"a","command":["x"]},{"name":"b"}]`, ""},
	{`"launch":"first","roles":[{"name":"a"},{"name":"b","command":["x"]}]`, "only the first task"},
	{`"tasks":2,"roles":[{"name":"a","tasks":3}]`, "the roles have 3"},
	{`"roles":[{"name":"a"},{"name":"a"}]`, "listed twice"},
	{`"roles":[{"name":"a b"}]`, "letters and digits"},
	{`"roles":[{"name":"a","tasks":-1}]`, "from 1 to"},
	{`"roles":[{"name":"a","resources":{"mem":512}}]`, "role a: mem"},
	{`"onEvict":"retry"`, "one of [requeue fail]"},
	{`"class":"gold"`, "class is"},
	{`"class":"critical","preemptible":false`, ""},
	{`"class":"critical","preemptible":true`, "never evicted"},
}

func jobJSON(fields string) []byte { return []byte(`{"command":["true"],` + fields + `}`) }

func TestJobValidate(t *testing.T) {
	for _, c := range jobCases {
		var job Job
		if err := json.Unmarshal(jobJSON(c.fields), &job); err != nil {
			t.Fatalf("%s: %v", c.fields, err)
		}
		checkError(t, c.fields, job.Validate(), c.wantErr)
	}
}

func TestJobLimits(t *testing.T) {
	text := func(size Size) string { return strings.Repeat("x", int(size)) }
	labels, env := Labels{}, map[string]string{}
	for i := range limit.Labels + 1 {
		labels[fmt.Sprint(i)], env[fmt.Sprint("V", i)] = "", text(16*KiB)
	}
	command := []string{"true"}
	for what, c := range map[string]struct {
		job     Job
		wantErr string
	}{
		"largest script":   {Job{Script: text(limit.Script)}, ""},
		"script":           {Job{Script: text(limit.Script + 1)}, "the limit is 1048576"},
		"largest argument": {Job{Command: []string{text(limit.Argument)}}, ""},
		"argument":         {Job{Command: []string{text(limit.Argument + 1)}}, "the limit is 131071"},
		"environment":      {Job{Command: command, Env: env}, "together"},
		"labels":           {Job{Command: command, Labels: labels}, "the limit is 64"},
		"name":             {Job{Command: command, Name: text(201)}, "the limit is 200"},
		"after":            {Job{Command: command, After: make([]After, limit.After+1)}, "the limit is 10000"},
		"Latin-1":          {Job{Command: []string{"caf\xe9"}}, "not UTF-8"},
	} {
		checkError(t, what, c.job.Validate(), c.wantErr)
	}
}

// FuzzJobValidate checks that a job that is valid here is still valid when it reaches the agent.
func FuzzJobValidate(f *testing.F) {
	for _, c := range jobCases {
		f.Add(jobJSON(c.fields))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var sent, received Job
		if json.Unmarshal(data, &sent) != nil || sent.Validate() != nil {
			return
		}
		data, err := json.Marshal(&sent)
		if err == nil {
			err = json.Unmarshal(data, &received)
		}
		if err == nil {
			err = received.Validate()
		}
		if err != nil {
			t.Fatalf("%s: %v", data, err)
		}
	})
}

func TestOtherKindsValidate(t *testing.T) {
	for in, want := range map[string]string{
		`{"kind":"Node","name":"n-1.a","labels":{"node":"n-1.a"}}`: "",
		`{"kind":"Node"}`:                                  "node name",
		`{"kind":"Node","name":"a/b"}`:                     "node name",
		`{"kind":"Node","name":"a","labels":{"node":"b"}}`: "always the node's name",
		`{"kind":"Policy","grace":"0s","lostAfter":"10s"}`: "",
		`{"kind":"Policy","lostAfter":"9s"}`:               "the least is 10s",
		`{"kind":"Policy","history":{"jobs":-1}}`:          "negative",
		`{"kind":"Policy","limits":{"waitingJobs":-1}}`:    "negative",
		`{"kind":"Policy","limits":{"output":"1023K"}}`:    "the least is 1M",
	} {
		var o AnyObject
		if err := json.Unmarshal([]byte(in), &o); err != nil {
			t.Fatalf("%s: %v", in, err)
		}
		checkError(t, in, o.Validate(), want)
	}
}

func TestExitStatus(t *testing.T) {
	const started = `,"started":"2027-01-05T09:00:00Z"}`
	for in, want := range map[string]int{
		`{"state":"succeeded","exitCode":0` + started:   0,
		`{"state":"failed","exitCode":3` + started:      3,
		`{"state":"cancelled","exitCode":143` + started: 143,
		`{"state":"cancelled","exitCode":0` + started:   1,
		`{"state":"failed"` + started:                   1,
		`{"state":"cancelled"}`:                         ExitNeverRan,
	} {
		var s JobStatus
		if err := json.Unmarshal([]byte(in), &s); err != nil || s.ExitStatus() != want {
			t.Errorf("%s exits %d, %v; want %d", in, s.ExitStatus(), err, want)
		}
	}
}
