package consensus

import (
	"slices"
	"strings"
	"testing"
)

func TestSeatsFor(t *testing.T) {
	for _, tc := range []struct{ full, before, want int }{
		{1, 1, 1}, {2, 1, 1}, {3, 1, 3}, {6, 3, 3}, {7, 3, 5}, {7, 1, 5}, {10000, 5, 5},
		{6, 5, 5}, {5, 5, 5}, {4, 5, 3}, {2, 3, 1},
	} {
		if got := seatsFor(tc.full, tc.before); got != tc.want {
			t.Errorf("%d full members that had %d seats get %d, want %d", tc.full, tc.before, got, tc.want)
		}
	}
}

// A member is written as its id, whose first letter is its zone, then marks: * leader, v voter, l learner, ? not
// ready, ! lost, ~ never catches up. A move is written as the id and the mark of its new role, with - for an outsider.
func TestNextMove(t *testing.T) {
	for _, tc := range []struct {
		name           string
		seats          int
		members, moves string
	}{
		{"alone", 1, "a1*", ""},
		{"a pair has one voter", 1, "a1* b1", ""},
		{"both catch up before either votes", 3, "a1* a2 a3", "a2l a3l a2v a3v"},
		{"no second voter without a third", 3, "a1* a2 a3?", "a2l"},
		{"nor while the third lags", 3, "a1* a2 a3~", "a2l a3l"},
		{"new zones first", 3, "a1* a2 b1 b2 c1", "b1l c1l b1v c1v"},
		{"five over three zones", 5, "a1* b1v c1v a2 a3 b2 b3", "a2l b2l a2v b2v"},
		{"three on the way to five", 5, "a1* a2 a3 a4 a5? a6? a7?", "a2l a3l a4l a2v a3v"},
		{"a vacancy is filled", 3, "a1* b1v a2 c1", "c1l c1v"},
		{"a silent voter stays", 3, "a1* a2v? a3v a4", ""},
		{"a lost voter is replaced from its own zone", 3, "a1* b1v c1v! a2 b2 c2", "c2l c2v c1-"},
		{"or from another", 3, "a1* b1v c1v! a2", "a2l a2v c1-"},
		{"but stays if none is spare", 3, "a1* b1v c1v! a2?", ""},
		{"or has caught up", 3, "a1* b1v c1v! a2~", "a2l"},
		{"one at a time", 5, "a1* a2v a3v a4v! a5v! a6 a7", "a6l a6v a4- a7l a7v a5-"},
		{"the lost go before the silent", 5, "a1* a2v a3v a4v? a5v! a6", "a6l a6v a5-"},
		{"a silent learner makes way", 3, "a1* a2v a3l? a4", "a3- a4l a4v"},
		{"a spare learner goes", 3, "a1* a2v a3v a4l", "a4-"},
		{"two go to one, the leader", 1, "a1v a2*", "a1-"},
		{"the silent go first", 3, "a1* a2v b1v? c1v", "b1-"},
		{"zones even out, adding before removing", 3, "a1* a2v a3v b1 c1", "b1l b1v a2- c1l c1v a3-"},
		{"two zones are as even as can be", 3, "a1* a2v b1v b2", ""},
		{"no exchange while a voter is silent", 3, "a1* a2v a3v? b1", ""},
	} {
		var members []candidate
		for word := range strings.FieldsSeq(tc.members) {
			has := func(marks string) bool { return strings.ContainsAny(word[2:], marks) }
			c := candidate{id: word[:2], zone: word[:1], leader: has("*"), ready: !has("?!"), caughtUp: !has("?!~"), lost: has("!")}
			if has("*v") {
				c.role = roleVoter
			} else if has("l") {
				c.role = roleLearner
			}
			members = append(members, c)
		}
		var moves []string
		for m, ok := nextMove(tc.seats, members); ok && len(moves) < 20; m, ok = nextMove(tc.seats, members) {
			members[slices.IndexFunc(members, func(c candidate) bool { return c.id == m.id })].role = m.to
			moves = append(moves, m.id+"-lv"[m.to:m.to+1])
		}
		if got := strings.Join(moves, " "); got != tc.moves {
			t.Errorf("%s: moves are %q, want %q", tc.name, got, tc.moves)
		}
	}
}
