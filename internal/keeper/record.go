package keeper

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/fxamacker/cbor/v2"

	"github.com/muster/muster/cgroup"
)

const recordVersion = 1

// A record is what a later keeper needs to know of a process. Its file is a
// sequence of these, each with the fields that are new: one before the start,
// one after it and one at the end. Appending is cheap, and a cut-off entry loses only itself.
type record struct {
	Version    int          `cbor:"1,keyasint,omitempty"`
	Label      []byte       `cbor:"2,keyasint,omitempty"`
	BootID     string       `cbor:"3,keyasint,omitempty"`
	Group      cgroup.Group `cbor:"4,keyasint,omitzero"`
	ScriptPath string       `cbor:"5,keyasint,omitempty"`
	Exec       bool         `cbor:"6,keyasint,omitempty"`

	PID int `cbor:"7,keyasint,omitempty"`
	// Ticks is the kernel's start time, which tells the process from a later one with its pid.
	Ticks   uint64 `cbor:"8,keyasint,omitempty"`
	Started int64  `cbor:"9,keyasint,omitempty"`

	End *End `cbor:"10,keyasint,omitempty"`

	// intact is how many bytes of the file could be read.
	intact int64
}

// appendRecord does not sync: after a power failure the leader knows from the boot id that the process is gone.
func appendRecord(path string, entry record) error {
	flags := os.O_WRONLY | os.O_APPEND
	if entry.Version != 0 {
		flags |= os.O_CREATE | os.O_TRUNC
	}
	data, err := cbor.Marshal(entry)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path, flags, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}

// readRecord returns version 0 for a file whose first entry never reached the disk.
func readRecord(path string) (record, error) {
	var r record
	data, err := os.ReadFile(path)
	if err != nil {
		return r, err
	}
	mode, err := cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid}.DecMode()
	if err != nil {
		return r, err
	}
	for rest, damage := data, error(nil); damage == nil && len(rest) > 0; {
		if rest, damage = mode.UnmarshalFirst(rest, &r); damage == nil {
			r.intact = int64(len(data) - len(rest))
		}
	}
	if r.Version > recordVersion {
		return r, fmt.Errorf("%s has format %d, and this release knows %d: run the newer muster that wrote it", path, r.Version, recordVersion)
	}
	return r, nil
}

// syncFiles passes over files that have been removed meanwhile.
func syncFiles(paths ...string) error {
	for _, path := range paths {
		file, err := os.Open(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		if err := errors.Join(file.Sync(), file.Close()); err != nil {
			return err
		}
	}
	return nil
}

// BootID returns the kernel's name for this run of the host.
func BootID() (string, error) {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id)), err
}
