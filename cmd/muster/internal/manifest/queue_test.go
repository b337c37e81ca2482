package manifest

import "testing"

const sharing = `
kind: queue
name: research/vision
weight: 3
guarantee: {gpus: 4, cpus: 0}
capability: {gpus: 16}
deserved: {}
reclaimable: true
preemptibleOnly: true
order: Short-First
require: pool=gpu
users: []
perUser: {cpus: 64, jobs: 10000}
maxTime: 7d
maxPriority: 100
defaults: {mem: 1G, time: 1h}
---
{kind: Queue, name: CPU, capability: {gpus: 0}, max-priority: 0, users: "@Eng"}
---
kind: Reservation
name: launch
start: 2027-01-05T09:00:00Z
duration: 4h
resources: {cpus: 8, gpus: 1}
count: 16
for: {users: [], queues: [research/vision]}
buffer: true
---
kind: Policy
preempt: true
backfill: GREEDY
routes: [{group: eng, selector: region=eu, queue: eng/eu}]
---
{kind: Job, command: [a], resources: {gpus: 0}, nodes: 2, launch: FIRST, onEvict: Fail, class: Batch, preemptible: no}
`

func TestSharingKindsSurviveARoundTrip(t *testing.T) {
	const want = `[{"kind":"Queue","name":"research/vision","weight":3,"guarantee":{"gpus":4},"capability":{"gpus":16},"reclaimable":true,` +
		`"preemptibleOnly":true,"order":"short-first","require":"pool=gpu","perUser":{"cpus":64,"jobs":10000},"maxTime":"7d","maxPriority":100,` +
		`"defaults":{"mem":1073741824,"time":"1h"}},` +
		`{"kind":"Queue","name":"CPU","capability":{"gpus":0},"users":["@Eng"],"maxPriority":0},` +
		`{"kind":"Reservation","name":"launch","start":"2027-01-05T09:00:00Z","duration":"4h","resources":{"cpus":8,"gpus":1},"count":16,` +
		`"for":{"queues":["research/vision"]},"buffer":true},` +
		`{"kind":"Policy","preempt":true,"backfill":"greedy","routes":[{"group":"eng","selector":"region=eu","queue":"eng/eu"}]},` +
		`{"kind":"Job","command":["a"],"nodes":2,"launch":"first","preemptible":false,"onEvict":"fail","class":"batch"}]`
	wantRoundTrip(t, sharing, want)
}

func TestSharingErrors(t *testing.T) {
	for text, want := range map[string]string{
		"kind: Queue\nwieght: 2":            `m.yaml:2: unknown field "wieght": the nearest known one is "weight"`,
		"kind: Queue\ncapability: {gpu: 2}": `unknown field "capability.gpu": the nearest known one is "gpus"`,
		"kind: Queue\nusers: [ada, @eng]":   "line 2 has a word that starts with @: put it in quotes",
		"kind: Queue\nusers: ada, bob":      "users must be a list of names",
		"kind: Queue\nperUser: {jobs: 0}":   "perUser.jobs is 0",
		"kind: Queue\nmaxTime: 0s":          "maxTime is 0",
		"kind: Queue\ndefaults: {cpus: 0}":  "defaults.cpus is 0",
		"kind: Reservation\nusers: [ada]":   `the nearest known one is "users", under "for"`,
		"kind: Reservation\ncount: 0":       "count is 0",
		"kind: Reservation\nduration: 0s":   "duration is 0",
		"kind: Policy\nroutes: [{queu: a}]": `unknown field "routes[0].queu": the nearest known one is "queue"`,
		"kind: Job\ntasks: 0":               "tasks is 0",
		"kind: Job\nroles: [{tasks: 0}]":    "roles[0].tasks is 0",
	} {
		wantError(t, text, want)
	}
}

func TestResizeSurvivesARoundTrip(t *testing.T) {
	const want = `[{"kind":"Queue","name":"a","resize":{"interval":"10m","minElapsed":"1m","cpu":"inc-dec","mem":"dec","memBasis":"ave","window":"1h",` +
		`"headroom":"12.5%","max":{"cpus":8,"mem":68719476736}}},{"kind":"Queue","name":"b","resize":{"headroom":"0%"}},{"kind":"Queue","name":"c","resize":{}}]`
	const rest = "\n---\n{kind: Queue, name: b, resize: {headroom: 0}}\n---\n{kind: Queue, name: c, resize: {}}"
	printed, err := Marshal(objects(t, want))
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{
		want, string(printed),
		"kind: Queue\nname: a\nresize: {interval: 10m, minElapsed: 60s, cpu: inc-dec, mem: dec, memBasis: ave, window: 1h, headroom: 12.5%, max: {cpus: 8, mem: 64G}}" + rest,
		"kind: queue\nname: a\nResize:\n  INTERVAL: 600s\n  min-elapsed: 1m\n  CPU: Inc-Dec\n  mem: DEC\n  mem_basis: Ave\n  window: 1:00:00\n" +
			"  headroom: '12.5 %'\n  max: {cpus: 8000m, mem: 64 GiB}" + rest,
	} {
		if got := asJSON(t, objects(t, text)); got != want {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestResizeErrors(t *testing.T) {
	for field, want := range map[string]string{
		"headroom: 0.1":  `"0.1" is not a percentage`,
		"interval: 600":  "m.yaml:3: resize.interval",
		"interval: 0s":   "m.yaml:3: resize.interval is 0",
		"window: 0s":     "m.yaml:3: resize.window is 0",
		"max: {cpus: 0}": "m.yaml:3: resize.max.cpus is 0",
		"max: {mem: 64}": "give a unit",
		"max: {gpus: 1}": `m.yaml:3: unknown field "resize.max.gpus"`,
		"membases: max":  `m.yaml:3: unknown field "resize.membases": the nearest known one is "memBasis"`,
	} {
		wantError(t, "kind: Queue\nresize:\n  "+field, want)
	}
	for _, kind := range []string{"Job", "Service"} {
		wantError(t, "kind: "+kind+"\nresize: {cpu: inc}", `m.yaml:2: unknown field "resize": it is a setting of queues`)
	}
}
