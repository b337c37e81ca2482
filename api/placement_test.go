package api

import (
	"encoding/json"
	"reflect"
	"testing"

	"github.com/muster/muster/internal/limit"
)

func TestCountedResourcesStandFlatInJSON(t *testing.T) {
	for text, want := range map[string]Resources{
		`{}`:            {},
		`{"licence":1}`: {Counted: Counted{"licence": 1}},
		`{"cpus":2,"gpus":0.5,"scratch":1048576,"ip":0,"licence":1125899906842624}`: {
			CPUs: 2 * CPU, GPUs: GPU / 2, Scratch: MiB, Counted: Counted{"ip": 0, "licence": limit.Count},
		},
	} {
		got := Resources{Counted: Counted{"stale": 1}}
		if err := json.Unmarshal([]byte(text), &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s reads as %+v, %v", text, got, err)
		}
		if data, err := json.Marshal(want); err != nil || string(data) != text {
			t.Errorf("%s is written as %s, %v", text, data, err)
		}
	}
	if data, err := json.Marshal(Amounts{Counted: Counted{"ip": 2}}); err != nil || string(data) != `{"cpus":0,"mem":0,"gpus":0,"ip":2}` {
		t.Errorf("amounts are written as %s, %v", data, err)
	}
}

func TestCapOf(t *testing.T) {
	for _, c := range []struct {
		text        string
		tasks, want int
	}{{"2", 100, 2}, {"50%", 4, 2}, {"50%", 5, 3}, {" 1 % ", 3, 1}, {"100%", 7, 7}, {"50%", 0, 1}} {
		if limit, err := ParseCap(c.text); err != nil || limit.Of(c.tasks) != c.want {
			t.Errorf("%q of %d is %d, %v; want %d", c.text, c.tasks, limit.Of(c.tasks), err, c.want)
		}
	}
}

func TestValidatePlacementAndItsKinds(t *testing.T) {
	const job, service = `"kind":"Job","command":["a"],`, `"kind":"Service","command":["a"],"name":"web",`
	const balancer = `"kind":"Balancer","name":"b","tiers":[{"selector":"a=b","priority":-1}],`
	for fields, want := range map[string]string{
		job + `"resources":{"gpus":0.5,"scratch":"1G","example.com/nic":1},"chdir":"@scratch"`: "",
		job + `"spread":[{"key":"zone","max":"50%"}],"near":[{"selector":"a"}],"burst":true`:   "",

		job + `"resources":{"memory":2}`:                        "mem has a field of its own",
		job + `"resources":{"disk":"2G"}`:                       "is not a whole number",
		job + `"resources":{"licence":-1}`:                      "must be from 0",
		job + `"spread":[{"key":"zone"}]`:                       "spread zone: max",
		job + `"spread":[{"key":"zone","max":"101%"}]`:          "from 1% to 100%",
		job + `"spread":[{"max":1}]`:                            "must name a label",
		job + `"prefer":[{"weight":1}]`:                         "needs a selector",
		job + `"prefer":[{"selector":"a","weight":1000001}]`:    "is outside",
		job + `"apart":[{"key":"rack"}]`:                        "apart: each entry needs a selector",
		job + `"numa":"tight"`:                                  "must be one of",
		job + `"numa":"restricted","resources":{"cpus":1.5}`:    "needs CPUs of the task's own",
		job + `"class":"scavenger","resources":{"licence":1}`:   "books nothing",
		job + `"class":"scavenger","preemptible":false`:         "cannot have preemptible: false",
		`"kind":"Queue","name":"q","guarantee":{"licence":1}`:   "cannot be set aside",
		`"kind":"Policy","placement":"tight"`:                   "must be one of",
		`"kind":"Policy","resources":{"gpus":1}`:                "has a field of its own",
		service + `"replicas":0,"retryDelay":"2s","fence":true`: "",
		service + `"replicas":-1`:                               "from 0 to 10000",
		service + `"id":3`:                                      "has no id",
		service + `"name":"web.1"`:                              "service name",
		service + `"name":"12"`:                                 "service name",
		service + `"name":"Last"`:                               "service name",
		service + `"array":"1-3"`:                               "neither an array nor a gang",
		service + `"retries":1`:                                 "do not apply",
		service + `"hold":true`:                                 "do not apply",
		service + `"minready2":"1s"`:                            "unknown field",
		service + `"command":[]`:                                "needs a command",
		balancer + `"weight":0,"targets":[{"queue":"a/b"}]`:     "",
		balancer + `"weight":-1`:                                "weight is -1",
		balancer + `"tiers":[]`:                                 "needs tiers",
		balancer + `"targets":[{"name":"1"}]`:                   "target 1",
		balancer + `"name":"a/b"`:                               "must be up to",
	} {
		var o AnyObject
		err := json.Unmarshal([]byte("{"+fields+"}"), &o)
		if err == nil {
			err = o.Validate()
		}
		checkError(t, fields, err, want)
	}
}

// A service's own status and state hide those of what it embeds.
func TestServiceJSON(t *testing.T) {
	data, err := json.Marshal(AnyObject{&Service{Job: Job{Kind: KindService, Name: "web"}, Replicas: new(0), Status: &ServiceStatus{State: ServiceHalted}}})
	var read AnyObject
	if err == nil {
		err = json.Unmarshal(data, &read)
	}
	if v, ok := read.Object.(*Service); err != nil || !ok || *v.Replicas != 0 || v.Status.State != ServiceHalted || v.Job.Status != nil {
		t.Errorf("%s reads as %+v, %v", data, read.Object, err)
	}
	data, err = json.Marshal(ServiceWhy{Service: "web", State: ServiceHalted, Why: Why{Job: 1, Reason: ReasonRetryDelay}})
	if want := `{"service":"web","state":"halted","job":1,"reason":"retry-delay","message":""}`; err != nil || string(data) != want {
		t.Errorf("got %s, %v; want %s", data, err, want)
	}
}
