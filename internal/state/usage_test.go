package state

import (
	"math"
	"testing"
	"time"
)

func TestPastUseHalvesEachDay(t *testing.T) {
	a := Account{Recent: Use{1 << 40}, At: Day}
	for _, age := range []time.Duration{0, time.Hour, HalfLife, 10 * HalfLife, 1000 * HalfLife} {
		got, want := float64(a.RecentAt(a.At.Add(age))[CPUs]), float64(a.Recent[CPUs])*math.Exp2(-float64(age)/float64(HalfLife))
		if math.Abs(got-want) > 16 {
			t.Errorf("after %s it weighs %f, want %f", age, got, want)
		}
	}
}
