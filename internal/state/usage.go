package state

import (
	"cmp"
	"iter"
	"math/bits"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/api"
)

const (
	// Day is the step of the ledger. Its days are those of UTC.
	Day = Time(24 * time.Hour)
	// HalfLife is the time in which past use loses half of its weight.
	HalfLife = 24 * time.Hour
	// MeanLife is what steady use then adds up to.
	MeanLife = HalfLife * 1443 / 1000
	// perMinute is 2 to the power of -1/1440, in 64 fractional bits. Integers keep replicas equal on any processor.
	perMinute = 0xffe076317f69aa3a
	// keptRuns is the length of a user's history.
	keptRuns = 16
)

// Use is amounts times milliseconds: of thousandths of a CPU, of MiB, and of thousandths of a GPU.
type Use [Kinds]int64

// UseOf is an amount that is held for a time of up to a few days.
func UseOf(r Resources, d time.Duration) Use {
	r = r.Min(Resources{1 << 34, 1 << 54, 1 << 34})
	return Use{int64(r.CPUs) * d.Milliseconds(), int64(r.Mem/api.MiB) * d.Milliseconds(), int64(r.GPUs) * d.Milliseconds()}
}

// Plus is the sum.
func (u Use) Plus(o Use) Use {
	for k := range u {
		u[k] = min(u[k]+o[k], Unbounded)
	}
	return u
}

// Measurement is what a node has counted of an attempt.
type Measurement struct {
	CPUTime time.Duration `cbor:"1,keyasint,omitempty"`
	PeakMem api.Size      `cbor:"2,keyasint,omitempty"`
	// The rest is 0 for an attempt that was too short for a sample.
	MeanMem    api.Size `cbor:"3,keyasint,omitempty"`
	PeakCPUs   api.CPUs `cbor:"4,keyasint,omitempty"`
	PeakDemand api.CPUs `cbor:"5,keyasint,omitempty"`
}

// Total is what one user's ended attempts took in one queue on one day. Totals outlive jobs and queues.
type Total struct {
	Day    Time   `cbor:"1,keyasint"`
	User   string `cbor:"2,keyasint"`
	Queue  string `cbor:"3,keyasint"`
	Booked Use    `cbor:"4,keyasint"`
	// Measured is the part of Booked for which Used is known.
	Measured Use `cbor:"5,keyasint,omitzero"`
	Used     Use `cbor:"6,keyasint,omitzero"`
}

type totalKey struct {
	day         Time
	user, queue string
}

func (k totalKey) compare(o totalKey) int {
	return cmp.Or(cmp.Compare(k.day, o.day), strings.Compare(k.user, o.user), strings.Compare(k.queue, o.queue))
}

func (k totalKey) hash() uint64 { return 31*hashOf(k.user) + hashOf(k.queue) + uint64(k.day/Day) }

func (s *State) editTotal(day Time, user, queue string) *Total {
	t := s.ledger.edit(s.writer, totalKey{day, user, queue})
	t.Day, t.User, t.Queue = day, user, queue
	return t
}

// Totals yields those of the days that begin in [from, to).
func (s *State) Totals(from, to Time) iter.Seq[Total] {
	return func(yield func(Total) bool) {
		s.ledger.ascend(totalKey{day: from}, func(t Total) bool { return t.Day < to && yield(t) })
	}
}

// Account is one user's standing in one leaf queue.
type Account struct {
	UID        uint32 `cbor:"1,keyasint"`
	Queue      string `cbor:"2,keyasint"`
	Unfinished int    `cbor:"3,keyasint,omitempty"`
	// Recent is what its ended attempts had booked, as it weighed at At.
	Recent Use  `cbor:"4,keyasint,omitzero"`
	At     Time `cbor:"5,keyasint,omitempty"`
}

type accountKey struct {
	uid   uint32
	queue string
}

func (k accountKey) compare(o accountKey) int {
	return cmp.Or(cmp.Compare(k.uid, o.uid), strings.Compare(k.queue, o.queue))
}

func (k accountKey) hash() uint64 { return 31*uint64(k.uid) + hashOf(k.queue) }

func (s *State) editAccount(uid uint32, queue string) *Account {
	a := s.accounts.edit(s.writer, accountKey{uid, queue})
	a.UID, a.Queue = uid, queue
	return a
}

// Account returns an account, which is empty if the user has never had a job there.
func (s *State) Account(uid uint32, queue string) Account {
	a := s.accounts.get(accountKey{uid, queue})
	a.UID, a.Queue = uid, queue
	return a
}

// UserJobsIn counts a user's unfinished jobs in a queue and beneath it.
func (s *State) UserJobsIn(uid uint32, queue string) (n int) {
	s.accounts.ascend(accountKey{uid: uid}, func(a Account) bool {
		if a.UID == uid && Within(a.Queue, queue) {
			n += a.Unfinished
		}
		return a.UID == uid
	})
	return n
}

// RecentAt is what the account's past use weighs at a time.
func (a Account) RecentAt(now Time) Use {
	use, factor := a.Recent, uint64(perMinute)
	for minutes := now/Time(time.Minute) - a.At/Time(time.Minute); minutes > 0 && use != (Use{}); minutes /= 2 {
		for k := range use {
			if minutes%2 == 1 {
				high, _ := bits.Mul64(uint64(use[k]), factor)
				use[k] = int64(high)
			}
		}
		factor, _ = bits.Mul64(factor, factor)
	}
	return use
}

// PastRun is an attempt that ran its course.
type PastRun struct {
	_          struct{} `cbor:",toarray"`
	Ran, Limit time.Duration
	CPUs       api.CPUs
}

// PastRuns lists a user's latest, oldest first.
func (s *State) PastRuns(uid uint32) []PastRun {
	user, _ := s.users.Get(uid)
	return user.Runs
}

var cutShort = []api.Reason{api.ReasonEvicted, api.ReasonRequeued, api.ReasonLost, api.ReasonGang, api.ReasonStartFailed}

// charge enters an attempt that has ended in the ledger, its user's account and their history.
func (s *State) charge(j *Job, t *Task, measured *Measurement) {
	ran := time.Duration(t.Ended - t.Started)
	booked := t.MeanBooked(t.Ended)
	var used Resources // on average
	if measured != nil && ran > 0 {
		cpus := min(float64(measured.CPUTime)/float64(ran), 1<<20)
		used = Resources{CPUs: api.CPUs(cpus * float64(api.CPU)), Mem: cmp.Or(measured.MeanMem, measured.PeakMem)}.Max(used)
		j.Used = j.Used.with(ran, booked, used, measured)
	}
	for from := t.Started; from < t.Ended; from = from/Day*Day + Day {
		total := s.editTotal(from/Day*Day, j.Owner.Name, j.Spec.Queue)
		span := time.Duration(min(t.Ended, total.Day+Day) - from)
		if total.Booked = total.Booked.Plus(UseOf(booked, span)); measured != nil {
			total.Measured, total.Used = total.Measured.Plus(UseOf(booked, span)), total.Used.Plus(UseOf(used, span))
		}
	}

	account := s.editAccount(j.Owner.UID, j.Spec.Queue)
	account.Recent, account.At = account.RecentAt(s.Now).Plus(UseOf(booked, min(ran, MeanLife))), s.Now

	if !slices.Contains(cutShort, t.Outcome.Reason) && (j.Spec.Gang == nil || t.Position == 0) {
		user, _ := s.users.Get(j.Owner.UID)
		if user.writer != s.writer || len(user.Runs) == cap(user.Runs) { // else it has room to grow that no clone shares
			user.Runs, user.writer = append(make([]PastRun, 0, 2*keptRuns), user.Runs...), s.writer
		}
		user.Runs = append(user.Runs[max(0, len(user.Runs)-keptRuns+1):], PastRun{Ran: ran - t.Frozen, Limit: j.Spec.Time, CPUs: booked.CPUs})
		s.users.Set(j.Owner.UID, user)
	}
}
