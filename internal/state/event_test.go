package state

import (
	"bytes"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestEachTrailKeepsItsOwnLatest(t *testing.T) {
	ids := func(s *State, after uint64) (ids []uint64) {
		for e := range s.EventsAfter(after) {
			ids = append(ids, e.ID)
		}
		return ids
	}
	rapid.Check(t, func(r *rapid.T) {
		s := New()
		s.Policy.HistoryEvents = rapid.IntRange(1, 150).Draw(r, "kept")
		var model [trails][]uint64
		for range rapid.IntRange(1, 12).Draw(r, "rounds") {
			earlier, trail := s.Clone(), Trail(rapid.IntRange(0, int(trails)-1).Draw(r, "trail"))
			events := slices.Repeat([]Event{{Trail: trail, Action: "cancel", Kind: "job"}}, rapid.IntRange(1, 200).Draw(r, "events"))
			before := slices.Sorted(slices.Values(slices.Concat(model[:]...)))
			for i := range events {
				model[trail] = append(model[trail], s.LastEvent+uint64(i)+1)
			}
			model[trail] = model[trail][max(len(model[trail])-s.Policy.HistoryEvents, 0):]
			mustApply(t, s, &Record{events})
			if got := ids(earlier, 0); !slices.Equal(got, before) {
				r.Fatalf("a clone went from %v to %v", before, got)
			}
		}
		s, err := Read(bytes.NewReader(snapshot(t, s)))
		if err != nil {
			r.Fatal(err)
		}
		want := slices.Sorted(slices.Values(slices.Concat(model[:]...)))
		var latest []uint64
		for e := range s.LatestEvents() {
			latest = append(latest, e.ID)
		}
		if slices.Reverse(latest); !slices.Equal(latest, want) {
			r.Fatalf("it keeps %v, want %v", latest, want)
		}
		after := rapid.Uint64Range(0, s.LastEvent).Draw(r, "after")
		if want = slices.DeleteFunc(want, func(id uint64) bool { return id <= after }); !slices.Equal(ids(s, after), want) {
			r.Fatalf("after %d come %v, want %v", after, ids(s, after), want)
		}
	})
}
