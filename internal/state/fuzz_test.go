package state

import (
	"bytes"
	"testing"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/fit"
)

func someCommands(s *State) []Command {
	array, _ := api.ParseArray("1-9:2%3")
	selector, _ := api.ParseSelector("zone in (a,b),!spot")
	return []Command{
		twoCPUs(), submit(s, api.Job{Env: map[string]string{"A": "1"}, Fence: true}),
		submit(s, api.Job{Array: array, Require: selector, After: []api.After{{Job: api.JobRef{ID: 1}}}}),
		&Start{Job: 1, Node: "n", Grant: fit.Grant{CPUs: fit.NewCPUSet(1)}}, &Receipt{Key: RequestKey{1, 2}}, &NewEpoch{Epoch: 2},
	}
}

// FuzzDecodeBatch checks that an entry is refused, or else can be written and read again unchanged.
func FuzzDecodeBatch(f *testing.F) {
	for _, c := range someCommands(New()) {
		entry, err := Batch{1, []Command{c}}.Encode()
		if err != nil {
			f.Fatal(err)
		}
		f.Add(entry)
	}
	f.Fuzz(func(t *testing.T, entry []byte) {
		rewrite := func(entry []byte) ([]byte, error) {
			b, err := DecodeBatch(entry)
			if err != nil {
				return nil, err
			}
			return b.Encode()
		}
		once, err := rewrite(entry)
		if err != nil {
			return
		}
		if twice, err := rewrite(once); err != nil || !bytes.Equal(once, twice) {
			t.Fatalf("%x became %x: %v", once, twice, err)
		}
	})
}

// FuzzRead checks the same of a snapshot.
func FuzzRead(f *testing.F) {
	s := New()
	mustApply(f, s, someCommands(s)...)
	f.Add(snapshot(f, s))
	f.Fuzz(func(t *testing.T, data []byte) {
		s, err := Read(bytes.NewReader(data))
		if err != nil {
			return
		}
		once := snapshot(t, s)
		if s, err = Read(bytes.NewReader(once)); err != nil || !bytes.Equal(once, snapshot(t, s)) {
			t.Fatalf("%x does not read back: %v", once, err)
		}
	})
}
