package manifest

import "testing"

const placed = `
kind: Job
command: [a]
chdir: "@scratch"
resources: {CPUs: 4, gpus: 0.5, scratch: 20G, licence: 1, ip-a: 2, ip_a: "3", tpus: 1, example.com/nic: 1}
prefer: {selector: pool=fast, weight: -10}
spread: [{key: rack, max: 2}, {key: zone, max: 50%}]
near: [{selector: app=db, key: rack}]
apart: [{selector: app=web}]
numa: Single-NUMA-Node
burst: yes
class: latency
---
kind: service
name: web
script: "a\r\nb\r\n"
replicas: 0
min-ready: 0s
resources: {scratch: 0, "no": 1}
status: {state: running}
---
kind: Balancer
name: cheap-first
weight: 0
targets: [{queue: web, name: front, selector: tier=edge}]
tiers: [{selector: billing=prepaid, priority: 100}, {selector: "!billing"}]
---
kind: Policy
placement: Balance
numaWeight: 0
prefer: [{selector: pool=prepaid}]
resources: {licence: 20}
`

func TestPlacementSurvivesARoundTrip(t *testing.T) {
	const want = `[{"kind":"Job","command":["a"],"chdir":"@scratch",` +
		`"resources":{"cpus":4,"gpus":0.5,"scratch":21474836480,"example.com/nic":1,"ip-a":2,"ip_a":3,"licence":1,"tpus":1},` +
		`"prefer":[{"selector":"pool=fast","weight":-10}],"spread":[{"key":"rack","max":2},{"key":"zone","max":"50%"}],` +
		`"near":[{"selector":"app=db","key":"rack"}],"apart":[{"selector":"app=web"}],"numa":"single-numa-node","burst":true,"class":"latency"},` +
		`{"kind":"Service","name":"web","script":"a\nb\n","resources":{"no":1},"replicas":0,"minReady":"0s"},` +
		`{"kind":"Balancer","name":"cheap-first","weight":0,"targets":[{"queue":"web","name":"front","selector":"tier=edge"}],` +
		`"tiers":[{"selector":"billing=prepaid","priority":100},{"selector":"!billing","priority":0}]},` +
		`{"kind":"Policy","placement":"balance","numaWeight":0,"prefer":[{"selector":"pool=prepaid"}],"resources":{"licence":20}}]`
	wantRoundTrip(t, placed, want)
}

func TestSlipsAreNotCountedResources(t *testing.T) {
	for slip, meant := range map[string]string{
		"cpu": "cpus", "CPU": "cpus", "cpsu": "cpus", "cores": "cpus", "vcpus": "cpus", "memory": "mem", "RAM": "mem", "mme": "mem",
		"gpu": "gpus", "gpuss": "gpus", "scrach": "scratch", "scrtach": "scratch", "ephemeral-storage": "scratch",
	} {
		wantError(t, "kind: Job\nresources:\n  "+slip+": 2", `m.yaml:3: unknown field "resources.`+slip+`": the nearest known one is "`+meant+`"`)
	}
}

func TestPlacementErrors(t *testing.T) {
	for text, want := range map[string]string{
		"kind: Job\nresources:\n  licence: 1.5":           `m.yaml:3: "resources.licence" is none of cpus, mem, gpus and scratch, so it is a counted resource, and takes a whole number, not "1.5"`,
		"kind: Job\nresources:\n  disk: 20G":              `takes a whole number, not "20G"`,
		"kind: Job\nresources:\n  limits: {cpu: 1}":       "takes a whole number, not a mapping",
		"kind: Job\nresources:\n  licence:":               `takes a whole number, not ""`,
		"kind: Job\nresources:\n  licence: -1":            "m.yaml:3: resources: resource licence is -1",
		"kind: Job\nresources:\n  a b: 1":                 `m.yaml:3: resources: resource "a b" must be`,
		"kind: Job\nresources:\n  ip: 1\n  ip: 2":         `m.yaml:4: "resources.ip" is given twice`,
		"kind: Job\nresources:\n  cpus: 1\n  CPUs: 2":     `m.yaml:4: "resources.CPUs" is given twice`,
		"kind: Job\nspread: [{key: a, max: 0%}]":          `m.yaml:2: spread[0].max: "0%" is neither`,
		"kind: Job\nprefer: [{selector: a, weight: 0}]":   "prefer[0].weight is 0",
		"kind: Job\nreplicas: 2":                          `unknown field "replicas"`,
		"kind: Service\nreplica: 2":                       `m.yaml:2: unknown field "replica": the nearest known one is "replicas"`,
		"kind: Service\ncomand: [a]":                      `the nearest known one is "command"`,
		"kind: Service\ncpus: 2":                          `the nearest known one is "cpus", under "resources"`,
		"kind: Service\njob: {command: [a]}":              `unknown field "job"`,
		"kind: Balancer\ntiers: [{selector: a, prio: 1}]": `unknown field "tiers[0].prio": the nearest known one is "priority"`,
	} {
		wantError(t, text, want)
	}
}
