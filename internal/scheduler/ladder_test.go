package scheduler

import (
	"math/rand/v2"
	"testing"
)

func TestLadderAgreesWithComparingEachShape(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var l ladder
	asks := map[int]int64{}
	for range 5000 {
		number := random.IntN(64)
		if amount, there := asks[number]; there {
			l.remove(1<<number, amount)
			delete(asks, number)
		} else {
			asks[number] = random.Int64N(40)
			l.add(1<<number, asks[number])
		}
		room, want := random.Int64N(42), uint64(0)
		for number, amount := range asks {
			if amount <= room {
				want |= 1 << number
			}
		}
		if got := l.within(room); got != want || len(l) > len(asks) {
			t.Fatalf("%d is enough for %b, not %b; there are %d rungs for %d shapes", room, want, got, len(l), len(asks))
		}
	}
}
