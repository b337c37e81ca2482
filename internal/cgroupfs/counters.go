package cgroupfs

import (
	"io/fs"
	"math"
	"slices"
	"strings"

	"github.com/opencontainers/cgroups/fscommon"
	"golang.org/x/sys/unix"
)

type file struct{ dir, name string }

// Counters reads numbers, takes absent ones for 0, and keeps the first error.
type Counters struct {
	Err error
	// open, unless it is nil, keeps the descriptors.
	open map[file]int
}

// Single reads a file that holds one number, or "max".
func (r *Counters) Single(dir, name string) int64 {
	switch text := strings.TrimSpace(r.Content(dir, name)); text {
	case "":
		return 0
	case "max":
		return math.MaxInt64
	default:
		return r.keep(fscommon.ParseUint(text, 10, 64))
	}
}

// Keyed reads the number that follows key.
func (r *Counters) Keyed(dir, name, key string) int64 { return r.sum(r.Content(dir, name), key) }

// sum adds up the numbers that follow keys, each on a line of its own.
func (r *Counters) sum(content string, keys ...string) (total int64) {
	for line := range strings.Lines(content) {
		if key, value, _ := strings.Cut(strings.TrimSpace(line), " "); slices.Contains(keys, key) {
			total += min(r.keep(fscommon.ParseUint(value, 10, 64)), math.MaxInt64-total)
		}
	}
	return total
}

// Content is "" if dir is.
func (r *Counters) Content(dir, name string) string {
	if dir == "" {
		return ""
	}
	content, err := r.read(file{dir, name})
	if err != nil {
		r.keep(0, &fs.PathError{Op: "read", Path: dir + "/" + name, Err: err})
	}
	return content
}

// read does without os.File, which would double the system calls by entering the file in Go's poller.
func (r *Counters) read(f file) (content string, err error) {
	fd, isOpen := r.open[f]
	if !isOpen {
		if fd, err = unix.Open(f.dir+"/"+f.name, unix.O_RDONLY|unix.O_CLOEXEC, 0); err != nil {
			return "", err
		}
		if r.open == nil {
			defer unix.Close(fd)
		} else {
			r.open[f] = fd
		}
	}
	// The kernel writes a file of counters afresh for a read from its start, and gives all that fits.
	var small [4096]byte
	for buffer := small[:]; ; buffer = make([]byte, 16*len(buffer)) {
		if n, err := unix.Pread(fd, buffer, 0); err != nil || n < len(buffer) {
			return string(buffer[:max(n, 0)]), err
		}
	}
}

func (r *Counters) keep(n uint64, err error) int64 {
	if r.Err == nil && !Gone(err) {
		r.Err = err
	}
	return int64(min(n, math.MaxInt64))
}
