package runner

import (
	"testing"

	"github.com/muster/muster/internal/wire"
)

// BenchmarkTrue times a pinned task from its order to the report of its end.
func BenchmarkTrue(b *testing.B) {
	for _, enforce := range []Enforce{EnforceAuto, EnforceNone} {
		b.Run(string(enforce), func(b *testing.B) { runArray(b, newNode(b, enforce), 1) })
	}
}

// BenchmarkThroughput keeps every CPU busy with such tasks.
func BenchmarkThroughput(b *testing.B) {
	n := newNode(b, EnforceAuto)
	runArray(b, n, len(n.config.CPUs))
}

func runArray(b *testing.B, n *node, cpus int) {
	array, running := n.command("true"), make([]*task, cpus)
	for index := 0; b.Loop(); index++ {
		cpu, next := index%cpus, *array
		next.Key.Index, next.Room.CPUs = index, n.config.CPUs[cpu:cpu+1]
		orders := wire.Orders{Stamp: n.link, Run: []wire.Assignment{next.Assignment}, Programs: []wire.Program{next.Program}}
		if previous := running[cpu]; previous != nil {
			orders.Acknowledge = []wire.Key{previous.endsWith(wire.Exited, 0).Key}
		}
		must(b, wire.Send(n.conn, orders))
		running[cpu] = &next
	}
}
