package runner

import (
	"testing"

	"github.com/muster/muster/internal/wire"
)

// BenchmarkTrue times a pinned task from its order to the report of its end.
func BenchmarkTrue(b *testing.B) {
	for _, enforce := range []Enforce{EnforceAuto, EnforceNone} {
		b.Run(string(enforce), func(b *testing.B) {
			n := newNode(b, enforce)
			for b.Loop() {
				tk := n.command("true")
				tk.Room.CPUs = n.config.CPUs[:1]
				tk.send().endsWith(wire.Exited, 0)
				tk.acknowledge()
			}
		})
	}
}
