package scheduler_test

import "testing"

func TestFirstInLineIsThatOfAllClasses(t *testing.T) {
	compared := 0
	forSeeds(t, func(t *testing.T, seed uint64) {
		h := thrifty(plainOrRich)(t, seed)
		for step := range 300 {
			h.step()
			h.settle()
			for leaf, jobs := range h.scheduler.FirstInLine(step) {
				if compared++; jobs[0] != jobs[1] {
					t.Fatalf("step %d: job %d is found first in %s, where job %d is", step, jobs[0], leaf, jobs[1])
				}
			}
		}
	})
	if compared == 0 {
		t.Error("no leaf had two users in line")
	}
}
