package resize

import (
	"math"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"
	"pgregory.net/rapid"
)

const both = Inc | Dec

// A run is a task on a virtual clock, which gets all that it wants.
type run struct {
	Policy
	Task
	history       History
	clock         time.Duration
	asks, changes int
}

func newRun(interval, window time.Duration, headroom int) *run {
	return &run{Policy: Policy{Interval: interval, Window: window, CPU: both, Mem: both, Headroom: headroom}, Task: Task{Booked: Booking{2000, 100 * mib}}}
}

func (r *run) sample(span time.Duration, demand, mem int64) {
	r.clock += span
	r.history.Add(r.Policy, Sample{r.clock, span, demand, mem})
	if want, due := r.history.Want(r.Policy, r.Task); due {
		if r.asks++; want != r.Booked {
			r.Booked, r.changes = want, r.changes+1
		}
	}
}

// hold samples a steady use every second.
func (r *run) hold(d time.Duration, demand, mem int64) {
	for range d / time.Second {
		r.sample(time.Second, demand, mem)
	}
}

func (r *run) expect(t *testing.T, when string, cpus, mem int64) {
	t.Helper()
	if r.Booked != (Booking{cpus, mem}) {
		t.Errorf("%s: it books %d and %vM, want %d and %vM", when, r.Booked.CPUs, float64(r.Booked.Mem)/mib, cpus, float64(mem)/mib)
	}
}

func TestTheRule(t *testing.T) {
	// Each task books 2 CPUs and 100M, and is sampled twice in its first interval.
	high, low := [2]Booking{{3400, 300 * mib}, {1000, 100 * mib}}, [2]Booking{{1200, 50 * mib}, {400, 10 * mib}}
	for _, tt := range []struct {
		name string
		set  func(*run)
		used [2]Booking
		want Booking
	}{
		{"up", func(*run) {}, high, Booking{3740, 330 * mib}},
		{"down", func(*run) {}, low, Booking{1320, 55 * mib}},
		{"idle", func(*run) {}, [2]Booking{}, Booking{10, mib}},
		{"whole MiB", func(r *run) { r.Headroom = 0 }, [2]Booking{{1, mib + 1}}, Booking{10, 2 * mib}},
		{"inc grows", func(r *run) { r.CPU, r.Mem = Inc, Inc }, high, Booking{3740, 330 * mib}},
		{"inc does not shrink", func(r *run) { r.CPU, r.Mem = Inc, Inc }, low, Booking{2000, 100 * mib}},
		{"dec shrinks", func(r *run) { r.CPU, r.Mem = Dec, Dec }, low, Booking{1320, 55 * mib}},
		{"dec does not grow", func(r *run) { r.CPU, r.Mem = Dec, Dec }, high, Booking{2000, 100 * mib}},
		{"no CPU", func(r *run) { r.CPU = 0 }, high, Booking{2000, 330 * mib}},
		{"no memory", func(r *run) { r.Mem = 0 }, low, Booking{1320, 100 * mib}},
		{"the mean", func(r *run) { r.MeanMem = true }, high, Booking{3740, 220 * mib}},
		{"never below what is in use", func(r *run) { r.MeanMem = true }, [2]Booking{high[1], high[0]}, Booking{3740, 300 * mib}},
		{"max", func(r *run) { r.MaxCPUs, r.MaxMem = 2500, 200*mib }, high, Booking{2500, 200 * mib}},
		{"max shrinks nothing", func(r *run) { r.MaxCPUs, r.MaxMem = 500, mib }, high, Booking{2000, 100 * mib}},
		{"protected", func(r *run) { r.Protected = true }, low, Booking{1320, 100 * mib}},
		{"protected grows", func(r *run) { r.Protected = true }, high, Booking{3740, 330 * mib}},
		{"pinned has no headroom", func(r *run) { r.Pinned = true }, high, Booking{3000, 330 * mib}},
		{"pinned rounds up from a half", func(r *run) { r.Pinned = true }, [2]Booking{{2500, 0}}, Booking{3000, mib}},
		{"pinned keeps one", func(r *run) { r.Pinned = true }, [2]Booking{}, Booking{1000, mib}},
		{"pinned stays whole", func(r *run) { r.Pinned, r.MaxCPUs = true, 2500 }, high, Booking{2000, 330 * mib}},
		{"a short window", func(r *run) { r.Window = time.Second }, high, Booking{1100, 110 * mib}},
	} {
		r := newRun(10*time.Minute, time.Hour, 100)
		tt.set(r)
		for _, used := range tt.used {
			r.sample(5*time.Minute, used.CPUs, used.Mem)
		}
		r.expect(t, tt.name, tt.want.CPUs, tt.want.Mem)
	}
}

func TestIntervalAndMinimumAge(t *testing.T) {
	r := newRun(10*time.Second, time.Hour, 0)
	r.MinElapsed = time.Minute
	r.hold(59*time.Second, 500, mib)
	r.expect(t, "too young", 2000, 100*mib)
	r.hold(time.Second, 500, mib)
	r.expect(t, "old enough", 500, mib)
	if _, due := r.history.Want(r.Policy, r.Task); due {
		t.Error("it is due twice")
	}
	for range 1000 { // late samples cause no drift
		r.sample(1030*time.Millisecond, 500, mib)
	}
	if r.asks != 1+103 {
		t.Errorf("%d bookings were due, want 104", r.asks)
	}
}

func TestAPeakCountsForAWindow(t *testing.T) {
	for _, window := range []time.Duration{3 * time.Second, time.Minute, time.Hour} {
		r := newRun(time.Second, window, 0)
		r.hold(window/3, 500, 10*mib)
		r.hold(time.Second, 3000, 80*mib)
		r.hold(window-time.Second, 500, 10*mib)
		r.expect(t, "inside "+window.String(), 3000, 80*mib)
		r.hold(window/bucketsPerWindow+time.Second, 500, 10*mib)
		r.expect(t, "past "+window.String(), 500, 10*mib)
	}
}

func TestTheMeanGoesByTime(t *testing.T) {
	r := newRun(time.Hour, time.Hour, 0)
	r.MeanMem = true
	r.sample(90*time.Minute, 500, 100*mib) // half an hour of it is in the window
	r.clock += 20 * time.Minute            // nothing is known of a gap
	r.hold(10*time.Minute, 500, 20*mib)
	r.expect(t, "after two hours", 500, 80*mib)
}

func TestGapsAndChangesOfPolicy(t *testing.T) {
	r := newRun(time.Second, time.Hour, 0)
	r.hold(time.Minute, 3000, 80*mib)
	r.clock += 2 * time.Hour
	r.sample(time.Millisecond, 9000, 10*mib)
	r.expect(t, "a moment after a gap", 3000, 80*mib)
	r.sample(999*time.Millisecond, 1000, 10*mib)
	r.expect(t, "a second after it", 1008, 10*mib)

	r.clock = time.Hour
	r.hold(10*time.Minute, 500, 20*mib)
	r.expect(t, "with the clock set back", 1008, 20*mib)
	r.Window, r.Headroom = time.Minute, 500
	r.hold(time.Second, 500, 20*mib)
	r.expect(t, "with a shorter window", 750, 30*mib)
}

func TestStress(t *testing.T) {
	for _, interval := range []time.Duration{time.Second, 2 * time.Second, 10 * time.Second, 10 * time.Minute} {
		for _, window := range []time.Duration{time.Second, 10 * time.Second, time.Hour} {
			r, random := newRun(interval, window, Adaptive), rand.New(rand.NewPCG(1, 2))
			r.Booked, r.Pinned = Booking{1000, mib}, true
			r.sample(20*time.Millisecond, 9000, 0)
			r.sample(980*time.Millisecond, 2000, 5*mib)
			for r.clock < 100*interval {
				r.sample(time.Second, 3600+random.Int64N(801), 31*mib+random.Int64N(mib))
				if r.clock >= 2*interval && (r.Booked.CPUs != 4000 || r.Booked.Mem < 31*mib || r.Booked.Mem > 40*mib) {
					t.Fatalf("every %s over %s: it books %+v after %s", interval, window, r.Booked, r.clock)
				}
			}
		}
	}
}

func TestSteadyUseCausesNoChurn(t *testing.T) {
	for _, headroom := range []int{Adaptive, 0, 100} {
		for _, window := range []time.Duration{time.Second, 12 * time.Second, time.Hour} {
			for _, pinned := range []bool{false, true} {
				flat, noisy, random := newRun(time.Second, window, headroom), newRun(time.Second, window, headroom), rand.New(rand.NewPCG(3, 4))
				flat.Pinned, noisy.Pinned = pinned, pinned
				flat.hold(1000*time.Second, 3500, 1000*mib)
				for range 1000 { // ±2%, about the point at which a pinned task rounds
					noisy.sample(time.Second, 3430+random.Int64N(141), (980+random.Int64N(41))*mib)
				}
				if most := map[bool]int{false: 15, true: 50}[window == time.Second]; flat.changes != 1 || noisy.changes > most {
					t.Errorf("headroom %d over %s, pinned %v: %d changes without noise, and %d with", headroom, window, pinned, flat.changes, noisy.changes)
				}
			}
		}
	}
}

func TestASmallDropIsFollowedInTime(t *testing.T) {
	r := newRun(time.Second, time.Second, 0)
	r.hold(time.Second, 1000, 1000*mib)
	r.hold((patience-1)*time.Second, 930, 930*mib)
	r.expect(t, "at first", 1000, 1000*mib)
	r.hold(time.Second, 930, 930*mib)
	r.expect(t, "later", 930, 930*mib)
}

func TestATaskThatIsHeldBackAsksForTheSame(t *testing.T) {
	r, asked := newRun(time.Second, time.Second, 100), map[Booking]bool{}
	for i := range int64(20) {
		r.sample(time.Second, 3000+i, (300+i%3)*mib)
		asked[r.Booked], r.Booked = true, Booking{2000, 100 * mib}
	}
	if len(asked) != 1 {
		t.Errorf("it asked for %v", asked)
	}
}

func TestTheDefaultHeadroomFollowsTheTask(t *testing.T) {
	r := newRun(time.Second, 10*time.Second, Adaptive)
	r.hold(time.Minute, 1000, 1000*mib)
	r.expect(t, "calm", 1040, 1030*mib)
	for range 30 {
		r.hold(time.Second, 1000, 1000*mib)
		r.hold(time.Second, 2000, 2000*mib)
	}
	r.hold(10*time.Second, 100, 100*mib)
	r.expect(t, "a window after leaps", 120, 120*mib)
	for !r.history.Settled(r.Policy) {
		r.hold(time.Second, 100, 100*mib)
	}
	if r.Booked.CPUs > 110 || r.Booked.Mem > 107*mib || r.clock > time.Hour {
		t.Errorf("it has settled on %+v after %s", r.Booked, r.clock)
	}
}

func TestAnyHistory(t *testing.T) {
	lengths := rapid.SampledFrom([]time.Duration{time.Second, 7 * time.Second, 5 * time.Minute, 3 * time.Hour})
	uses := rapid.OneOf(rapid.Int64Range(-1, 5000), rapid.Int64Range(0, 1<<40), rapid.Just[int64](math.MaxInt64))
	rapid.Check(t, func(t *rapid.T) {
		r := newRun(0, 0, 0)
		r.Pinned, r.Protected = rapid.Bool().Draw(t, "pinned"), rapid.Bool().Draw(t, "protected")
		for range 8 {
			r.Interval, r.Window, r.MeanMem = lengths.Draw(t, "interval"), lengths.Draw(t, "window"), rapid.Bool().Draw(t, "mean")
			r.Headroom = rapid.SampledFrom([]int{Adaptive, 0, 100, 10_000}).Draw(t, "headroom")
			r.clock += rapid.SampledFrom([]time.Duration{0, 0, time.Hour, -r.clock / 2}).Draw(t, "gap")
			span, demand, mem := lengths.Draw(t, "span")/time.Duration(rapid.IntRange(1, 4).Draw(t, "part")), uses.Draw(t, "demand"), uses.Draw(t, "mem")
			for range rapid.IntRange(1, 60).Draw(t, "samples") {
				had, asks := r.Booked, r.asks
				r.sample(span, demand, mem)
				switch b := r.Booked; {
				case b.CPUs < leastCPUs || r.Pinned && b.CPUs%wholeCPU != 0 || b.Mem < mib || b.Mem%mib != 0 || r.Protected && b.Mem < had.Mem:
					t.Fatalf("it books %+v after %+v", b, had)
				case r.asks > asks && (b.Mem < min(mem, mostUse) || !r.Pinned && b.CPUs < r.history.over(r.Window).Demand):
					t.Fatalf("it books %+v, and uses %d and %d", b, demand, mem)
				}
			}
			data, err := cbor.Marshal(r.history)
			var stored History
			if err != nil || cbor.Unmarshal(data, &stored) != nil || !reflect.DeepEqual(stored, r.history) || len(data) > 3000 {
				t.Fatalf("%+v is stored in %d bytes as %+v: %v", r.history, len(data), stored, err)
			}
		}
	})
}

func TestASettledHistoryStaysSo(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		seconds := rapid.Custom(func(t *rapid.T) time.Duration { return time.Duration(rapid.IntRange(1, 100).Draw(t, "")) * time.Second })
		r := newRun(seconds.Draw(t, "interval"), seconds.Draw(t, "window"), rapid.SampledFrom([]int{Adaptive, 100}).Draw(t, "headroom"))
		r.MeanMem = rapid.Bool().Draw(t, "mean")
		var use int64
		for _, use = range rapid.SliceOfN(rapid.Int64Range(800, 1200), 1, 9).Draw(t, "uses") {
			r.sample(seconds.Draw(t, "span"), use, use*mib)
		}
		for !r.history.Settled(r.Policy) {
			r.sample(r.Interval, use, use*mib)
		}
		changes := r.changes
		for range 200 {
			r.sample(r.Interval, use, use*mib)
		}
		if r.changes != changes {
			t.Fatalf("it went on to %+v", r.Booked)
		}
	})
}

func TestAdvise(t *testing.T) {
	const gib = 1024 * mib
	for _, tt := range []struct {
		peak   Booking
		pinned bool
		want   Booking
	}{
		{Booking{}, false, Booking{50, 16 * mib}},
		{Booking{}, true, Booking{1000, 16 * mib}},
		{Booking{4300, 31 * mib}, true, Booking{4000, 38 * mib}},
		{Booking{3500, 345 * mib}, true, Booking{4000, 420 * mib}},
		{Booking{312, 1200 * mib}, false, Booking{350, 1536 * mib}},
		{Booking{900, 10 * gib}, false, Booking{1100, 12 * gib}}, // 1 would be pinned
		{Booking{2222, 300 * gib}, false, Booking{2500, 360 * gib}},
	} {
		if got := Advise(tt.peak, tt.peak.CPUs/2, tt.pinned); got != tt.want {
			t.Errorf("for %+v, pinned %v: got %+v, want %+v", tt.peak, tt.pinned, got, tt.want)
		}
	}
}

func TestAdviceIsNotSetByABurst(t *testing.T) {
	for _, tt := range []struct {
		peak, mean int64
		pinned     bool
		want       int64
	}{
		{950, 5, false, 100},
		{950, 0, false, 50},
		{8000, 20, true, 1000},
		{8000, 400, true, 4000},
		{8000, 800, true, 8000}, // busy for a tenth of its run
		{4000, 1000, true, 4000},
	} {
		if got := Advise(Booking{CPUs: tt.peak}, tt.mean, tt.pinned).CPUs; got != tt.want {
			t.Errorf("for %+v: got %d", tt, got)
		}
	}
}
