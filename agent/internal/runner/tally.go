package runner

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/muster/muster/ebpf"
	"github.com/muster/muster/internal/resize"
)

// storeEvery is the number of rounds between two writes of the tallies, which is what an agent's sudden death can cost.
const storeEvery = 5

// A tally is the part of a gauge that outlasts the agent.
type tally struct {
	// Started tells the attempt from one of a restored pool that has its name.
	Started int64 `cbor:"1,keyasint"`
	// Ran is how long it had run, pauses left out, at the instant At.
	Ran        time.Duration   `cbor:"2,keyasint"`
	At         int64           `cbor:"3,keyasint"`
	Samples    int64           `cbor:"4,keyasint"`
	CPUTime    time.Duration   `cbor:"5,keyasint,omitempty"`
	PeakCPUs   int64           `cbor:"6,keyasint,omitempty"`
	PeakDemand int64           `cbor:"7,keyasint,omitempty"`
	PeakMem    int64           `cbor:"8,keyasint,omitempty"`
	MeanMem    float64         `cbor:"9,keyasint,omitempty"`
	Source     ebpf.Source     `cbor:"10,keyasint,omitempty"`
	History    *resize.History `cbor:"11,keyasint,omitempty"`
	// Asked is the latest want if that was for a change, until the room changes.
	Asked *resize.Booking `cbor:"12,keyasint,omitempty"`
}

// The file of tallies is a CRC-32 of the rest, and a map from the attempts' names. It is
// never synced, since the tasks do not outlive the host. Its name has the number of its format.
func (r *Runner) talliesFile() string { return filepath.Join(r.tasksDir(), "usage.1") }

func (r *Runner) readTallies() (tallies map[string]tally) {
	data, err := os.ReadFile(r.talliesFile())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	r.sampling.stored = true
	if err == nil && (len(data) < crc32.Size || binary.BigEndian.Uint32(data) != crc32.ChecksumIEEE(data[crc32.Size:])) {
		err = fmt.Errorf("%s is damaged", r.talliesFile())
	} else if err == nil {
		err = cbor.Unmarshal(data[crc32.Size:], &tallies)
	}
	if err != nil {
		r.log.Warn("what running tasks have used so far is forgotten", "error", err)
		return nil
	}
	return tallies
}

// storeTallies writes one file for all attempts but the short ones. It needs r.sampling.round.
func (r *Runner) storeTallies() {
	s, path := &r.sampling, r.talliesFile()
	tallies := map[string]*tally{}
	r.mu.Lock()
	for name, a := range r.attempts {
		if a.gauge.Samples >= storeEvery || r.closed && a.gauge.Samples > 0 {
			tallies[name] = &a.gauge.tally
		}
	}
	data, err := cbor.Marshal(tallies)
	r.mu.Unlock()
	if len(tallies) == 0 {
		if s.stored {
			s.stored = false
			r.complain("forget what tasks have used", unlessGone(os.Remove(path)))
		}
		return
	}
	if err == nil {
		err = os.WriteFile(path+".new", append(binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(data)), data...), 0o600)
	}
	if err == nil {
		err = os.Rename(path+".new", path)
	}
	s.stored, s.storedAt = true, time.Now()
	r.complainOnce("save what tasks have used", err)
}
