package state

import (
	"cmp"
	"slices"
)

// Asked is a request, and how many tasks have lately made it.
type Asked struct {
	_      struct{} `cbor:",toarray"`
	Amount Resources
	Tasks  int64
}

// Requests counts the shapes that the pool is asked for, by which pack judges fragments. Common is never changed in place.
type Requests struct {
	// Common is the head of Tally as it was after submission number Published. It changes seldom, so that what is worked out from it lasts.
	Common    []Asked `cbor:"1,keyasint,omitempty"`
	Published int64   `cbor:"2,keyasint,omitempty"`
	// Tally is sorted from the most asked.
	Tally       []Asked `cbor:"3,keyasint,omitempty"`
	Submissions int64   `cbor:"4,keyasint,omitempty"`
}

const (
	commonShapes, talliedShapes = 128, 256
	// mostCounted keeps one large array from standing for all of the pool's work.
	mostCounted = 256
	// Every so many submissions, the past loses half of its weight.
	submissionsPerHalf = 16_384
)

func (s *State) noteRequest(spec *Spec, tasks int) {
	if spec.Scavenges() {
		return
	}
	r := &s.Requests
	if s.tallyWriter != s.writer {
		r.Tally, s.tallyWriter = slices.Clone(r.Tally), s.writer
	}
	amount, tally := spec.Request(0, 0), r.Tally
	i := slices.IndexFunc(tally, func(a Asked) bool { return a.Amount == amount })
	if i < 0 {
		i = min(len(tally), talliedShapes-1)
		tally = append(tally[:i], Asked{Amount: amount})
	}
	// Past its equals too, so that of the rare shapes the oldest is the one to go.
	for tally[i].Tasks += int64(min(cmp.Or(tasks, 1), mostCounted)); i > 0 && tally[i-1].Tasks <= tally[i].Tasks; i-- {
		tally[i-1], tally[i] = tally[i], tally[i-1]
	}
	if r.Submissions++; r.Submissions%submissionsPerHalf == 0 {
		for i := range tally {
			tally[i].Tasks /= 2
		}
		tally = slices.DeleteFunc(tally, func(a Asked) bool { return a.Tasks == 0 })
	}
	if r.Tally = tally; r.Submissions-r.Published >= min(r.Published/8, 1024) {
		r.Common, r.Published = slices.Clone(tally[:min(len(tally), commonShapes)]), r.Submissions
	}
}
