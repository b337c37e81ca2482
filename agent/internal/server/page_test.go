package server

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/internal/state"
)

func TestLinksAreBoundedForEachUser(t *testing.T) {
	var all links
	now := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	add := func(uid uint32, lasts time.Duration) string {
		now = now.Add(time.Second)
		return all.add(link{caller{UID: uid}, now, now.Add(lasts)})
	}
	other := add(2, time.Hour)
	var own []string
	for range linksPerUser + 2 {
		own = append(own, add(1, time.Hour))
	}
	for i, token := range own {
		if _, valid := all.find(token, now); valid != (i >= 2) {
			t.Errorf("link %d of %d: valid is %t", i, len(own), valid)
		}
	}
	held, valid := all.find(other, now)
	if !valid || held.caller.UID != 2 {
		t.Errorf("another user's link is %+v, and valid is %t", held, valid)
	}
	if _, valid := all.find(other, held.expires); valid {
		t.Error("a link works when it has expired")
	}
	now = now.Add(time.Hour)
	if add(3, time.Hour); len(all.byToken) != 1 {
		t.Errorf("%d links are kept, of which one has not expired", len(all.byToken))
	}
}

func TestLinksReachOnlyThePagesOwnReads(t *testing.T) {
	for _, r := range pageRoutes() {
		if !strings.HasPrefix(r.pattern, "GET /page/") {
			t.Errorf("a link reaches %s", r.pattern)
		}
	}
}

func TestMemoMakesAValueOnceForAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m memo[string, int32]
		var made atomic.Int32
		get := func() int32 {
			return m.get("key", time.Second, func() int32 { return made.Add(1) })
		}
		var pages sync.WaitGroup
		for range 100 {
			pages.Go(func() { get() })
		}
		pages.Wait()
		time.Sleep(time.Second - time.Nanosecond) // on the test's own clock
		if got := get(); got != 1 {
			t.Errorf("the value was made %d times within its second", got)
		}
		time.Sleep(2 * time.Nanosecond)
		if _, kept := m.peek("key"); kept || get() != 2 {
			t.Error("the value is kept beyond its second")
		}
	})
}

func TestMemoIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m memo[int, int]
		for key := range 2 * mostKept {
			if got := m.get(key, time.Second, func() int { return key }); got != key {
				t.Fatalf("the value of %d is %d", key, got)
			}
		}
		_, first := m.peek(0)
		if _, more := m.peek(mostKept); !first || more {
			t.Errorf("the first value is kept: %t; one past the limit: %t", first, more)
		}
	})
}

func TestPartOfRuns(t *testing.T) {
	runs := state.Positions{{From: 1, To: 4}, {From: 6, To: 7}, {From: 9, To: 13}}
	for first := range 14 {
		all := slices.DeleteFunc(slices.Collect(runs.All()), func(p int) bool { return p < first })
		for offset := range 10 {
			if got, want := partOfRuns(runs, first, offset, 3), part(all, offset, 3); !slices.Equal(got, want) {
				t.Errorf("from %d, at offset %d: got %v, want %v", first, offset, got, want)
			}
		}
	}
}
