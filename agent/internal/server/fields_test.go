package server

import (
	"testing"

	"github.com/muster/muster/api"
)

// BenchmarkFields measures what an apply adds to the leader's loop for each object.
func BenchmarkFields(b *testing.B) {
	flow := func(cron string) *api.Workflow {
		return &api.Workflow{Name: "w", Schedule: &api.Schedule{Cron: cron}, Steps: []api.Step{
			{Job: api.Job{Name: "a", Command: []string{"echo", "a"}, Chdir: "/", Umask: "0022"}},
			{Job: api.Job{Name: "b", Script: "echo b", Env: map[string]string{"K": "v"}, Chdir: "/", Umask: "0022"}},
		}}
	}
	before, after := flow("0 9 * * *"), flow("0 8 * * *")
	b.Run("create", func(b *testing.B) {
		for b.Loop() {
			listFields(after)
		}
	})
	b.Run("update", func(b *testing.B) {
		for b.Loop() {
			compareFields(before, after)
		}
	})
}
