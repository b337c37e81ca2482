package api

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
)

// sharingCases holds an object in JSON, less its braces, with a piece of the error or "".
var sharingCases = map[string]string{
	queueJSON + `"weight":3,"guarantee":{"gpus":4},"capability":{"gpus":4,"cpus":0},"users":["ada","@eng"]`: "",

	queueJSON + `"name":"a/` + strings.Repeat("b", 199) + `"`:       "up to 200",
	queueJSON + `"name":"a/b/c/d/e/f/g/h/i"`:                        "9 deep",
	queueJSON + `"name":""`:                                         "must be a path",
	queueJSON + `"name":"a/"`:                                       "must be a path",
	queueJSON + `"name":"a/../b"`:                                   "must be a path",
	queueJSON + `"name":"-"`:                                        "must be a path",
	queueJSON + `"name":"a\n"`:                                      "must be a path",
	queueJSON + `"weight":0`:                                        "weight is 0",
	queueJSON + `"weight":1000001`:                                  "from 1 to 1000000",
	queueJSON + `"order":"lifo"`:                                    "one of [fair",
	queueJSON + `"maxPriority":1000001`:                             "outside",
	queueJSON + `"perUser":{"jobs":-1}`:                             "negative",
	queueJSON + `"perUser":{"mem":64}`:                              "give a unit",
	queueJSON + `"maxTime":"1h","defaults":{"time":"2h"}`:           "above the maxTime",
	queueJSON + `"defaults":{"cpus":0.001}`:                         "defaults: cpus",
	queueJSON + `"guarantee":{"gpus":1},"capability":{"gpus":0}`:    "guarantee.gpus is 1, which is above capability.gpus of 0",
	queueJSON + `"deserved":{"mem":"2G"},"capability":{"mem":"1G"}`: "deserved.mem is 2G",
	queueJSON + `"guarantee":{"cpus":2},"deserved":{"cpus":1}`:      "above deserved.cpus",
	queueJSON + `"users":["a,b"]`:                                   "neither one user",
	queueJSON + `"users":["@"]`:                                     "neither one user",

	slotJSON + `"count":16,"start":"2027-01-05T09:00:00Z","duration":"4h","for":{"queues":["a/b"]},"buffer":true`: "",

	slotJSON + `"name":"a/b"`:                                        "letters and digits",
	slotJSON + `"nodes":"rack=1"`:                                    "either resources",
	slotJSON + `"count":100001`:                                      "from 1 to 100000",
	slotJSON + `"start":"1970-01-05T09:00:00Z"`:                      "year 1970",
	slotJSON + `"buffer":true,"for":{"users":["ada"]}`:               "not for users",
	slotJSON + `"for":{"queues":["a b"]}`:                            "must be a path",
	`"kind":"Reservation","name":"r"`:                                "either resources",
	`"kind":"Reservation","name":"r","nodes":"rack=1"`:               "",
	`"kind":"Reservation","name":"r","nodes":"rack=1","buffer":true`: "not nodes",

	`"kind":"Policy","backfill":"none","routes":[{"group":"eng","selector":"a=b","queue":"eng/eu"}]`: "",

	`"kind":"Policy","backfill":"easy"`:       "one of [safe greedy none]",
	`"kind":"Policy","defaultQueue":"a b"`:    "must be a path",
	`"kind":"Policy","routes":[{"user":"a"}]`: "route 1: queue",
}

const (
	queueJSON = `"kind":"Queue","name":"a/b",`
	slotJSON  = `"kind":"Reservation","name":"r","resources":{"cpus":8,"gpus":1},`
)

func TestSharingKindsValidate(t *testing.T) {
	for in, want := range sharingCases {
		var o AnyObject
		if err := json.Unmarshal([]byte("{"+in+"}"), &o); err != nil {
			t.Fatalf("%s: %v", in, err)
		}
		checkError(t, in, o.Validate(), want)
	}
}

// FuzzObjectValidate checks that an object that is valid here is still valid when it reaches the agent.
func FuzzObjectValidate(f *testing.F) {
	for in := range sharingCases {
		f.Add([]byte("{" + in + "}"))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var sent, received AnyObject
		if json.Unmarshal(data, &sent) != nil || sent.Validate() != nil {
			return
		}
		data, err := json.Marshal(sent)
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

func TestUsagePeriod(t *testing.T) {
	day := func(n int) time.Time { return time.Date(2027, 1, n, 0, 0, 0, 0, time.UTC) }
	east := time.FixedZone("", 8*60*60)
	for _, c := range []struct{ asked, want UsageQuery }{
		{UsageQuery{}, UsageQuery{}},
		{UsageQuery{From: day(5), To: day(7)}, UsageQuery{From: day(5), To: day(7)}},
		{UsageQuery{From: day(5).Add(-1), To: day(7).Add(1)}, UsageQuery{From: day(4), To: day(8)}},
		{UsageQuery{From: time.Date(2027, 1, 5, 0, 0, 0, 0, east)}, UsageQuery{From: day(4)}},
	} {
		if start, end := c.asked.Days(); !start.Equal(c.want.From) || !end.Equal(c.want.To) || c.asked.Validate() != nil {
			t.Errorf("%v is from %v to %v, want %v", c.asked, start, end, c.want)
		}
	}
	checkError(t, "empty", UsageQuery{From: day(5), To: day(5)}.Validate(), "not after its start")
	checkError(t, "far", UsageQuery{To: day(5).AddDate(500, 0, 0)}.Validate(), "year 2527")
	checkError(t, "by", UsageQuery{By: "node"}.Validate(), "one of [user queue]")
}
