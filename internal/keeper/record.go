package keeper

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/fxamacker/cbor/v2"
	"golang.org/x/sys/unix"

	"github.com/muster/muster/cgroup"
)

const recordVersion = 1

// A record is what a later keeper needs to know of a process. Its file is a
// sequence of these, each with the fields that are new: one before the start,
// one after it and one at the end. Appending is cheap, and a cut-off entry loses only itself.
// Each is followed by its CRC-32, in every version, since a garbled pid or cgroup could be a stranger's.
type record struct {
	Version int          `cbor:"1,keyasint,omitempty"`
	Label   []byte       `cbor:"2,keyasint,omitempty"`
	BootID  string       `cbor:"3,keyasint,omitempty"`
	Group   cgroup.Group `cbor:"4,keyasint,omitzero"`
	Exec    bool         `cbor:"6,keyasint,omitempty"`
	// Files leaves their contents out.
	Files []File `cbor:"11,keyasint,omitempty"`

	PID int `cbor:"7,keyasint,omitempty"`
	// Ticks is the kernel's start time, which tells the process from a later one with its pid.
	Ticks   uint64 `cbor:"8,keyasint,omitempty"`
	Started int64  `cbor:"9,keyasint,omitempty"`

	End *End `cbor:"10,keyasint,omitempty"`

	// intact is how many bytes of the file could be read, and damage says why the rest could not.
	intact int64
	damage error
}

// appendRecord does not sync: after a power failure the leader knows from the boot id that the process is gone.
func appendRecord(path string, entry record) error {
	flags := unix.O_WRONLY | unix.O_APPEND | unix.O_CLOEXEC
	if entry.Version != 0 {
		flags |= unix.O_CREAT | unix.O_TRUNC
	}
	data, err := cbor.Marshal(entry)
	if err != nil {
		return err
	}
	// An os.File would take three times the system calls.
	fd, err := unix.Open(path, flags, 0o600)
	if err != nil {
		return &fs.PathError{Op: "open", Path: path, Err: err}
	}
	defer unix.Close(fd)
	sealed := seal(data)
	n, err := unix.Write(fd, sealed)
	if err == nil && n < len(sealed) {
		var st unix.Stat_t
		if err = unix.ENOSPC; unix.Fstat(fd, &st) == nil {
			_ = unix.Ftruncate(fd, st.Size-int64(n)) // At worst the next keeper finds it damaged.
		}
	}
	if err != nil {
		return &fs.PathError{Op: "write", Path: path, Err: err}
	}
	return nil
}

// longRecord is the size from which a record is compacted. Each resize of a task adds a label.
const longRecord = 64 << 10

// compactRecord merges the entries of a long record into one, by way of the file spare.
func compactRecord(path, spare string) error {
	if info, err := os.Stat(path); err != nil || info.Size() < longRecord {
		return err
	}
	merged, err := readRecord(path)
	if err := errors.Join(err, merged.damage); err != nil {
		return err
	}
	if err := appendRecord(spare, merged); err != nil {
		return err
	}
	return os.Rename(spare, path)
}

func seal(entry []byte) []byte {
	return binary.BigEndian.AppendUint32(slices.Clip(entry), crc32.ChecksumIEEE(entry))
}

// readRecord returns version 0 for a file without a whole first entry. It fails only on a newer format.
func readRecord(path string) (record, error) {
	var r record
	mode, err := cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid}.DecMode()
	if err != nil {
		return r, err
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return record{damage: fmt.Errorf("the task's record cannot be read: %w", err)}, nil
	}
	for rest := data; len(rest) > 0 && r.damage == nil; rest = data[r.intact:] {
		var entry cbor.RawMessage
		_, err := mode.UnmarshalFirst(rest, &entry)
		sealed := seal(entry)
		if err == nil && bytes.HasPrefix(rest, sealed) && mode.Unmarshal(entry, &r) == nil && r.Version > 0 {
			r.intact += int64(len(sealed))
		} else {
			r.damage = fmt.Errorf("the task's record %s is damaged from byte %d on", path, r.intact)
		}
	}
	if r.Version > recordVersion {
		return r, fmt.Errorf("%s has format %d, and this release knows %d: run the newer muster that wrote it", path, r.Version, recordVersion)
	}
	if r.intact == 0 {
		r = record{damage: r.damage}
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
