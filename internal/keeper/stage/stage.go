// Package stage starts a task's program: it joins the cgroups, drops privileges,
// opens the paths that the user named, and execs.
//
// That work happens in a process of its own, because a path on a hung mount
// would stall the keeper, and its rights would be root's. That process is a fork of
// the [Starter], and so has the single thread that cgroup v1 needs.
package stage

// #cgo CFLAGS: -Wall -Wextra -D_GNU_SOURCE -fno-plt
// #include "stage.h"
import "C"

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/cgroupfs"
	"github.com/muster/muster/internal/keeper/isolate"
)

// The exit codes of a program that could not be started, as a shell has them.
const (
	ExitOther     = C.EXIT_OTHER
	ExitCannotRun = C.EXIT_CANNOT_RUN
	ExitNotFound  = C.EXIT_NOT_FOUND
)

// A Plan says what to run, and as whom.
type Plan struct {
	Args []string `cbor:"1,keyasint"`
	Env  []string `cbor:"2,keyasint,omitempty"`
	// EnvFile overrides Env, except for the variables that start with MUSTER_.
	EnvFile string `cbor:"3,keyasint,omitempty"`
	Dir     string `cbor:"4,keyasint"`
	Umask   uint32 `cbor:"5,keyasint,omitempty"`
	// User is nil to stay the keeper's own.
	User *User `cbor:"6,keyasint,omitempty"`
	// Output is a file that replaces stdout and stderr. It is appended to, after Truncate has emptied it.
	Output   string `cbor:"7,keyasint,omitempty"`
	Truncate bool   `cbor:"8,keyasint,omitempty"`
	// Affinity stands in for a cpuset where there is none.
	Affinity []int `cbor:"9,keyasint,omitempty"`
	OOMScore int   `cbor:"10,keyasint,omitempty"`
	// Hold runs no program: the process only waits, and ignores every signal that it can but SIGTERM.
	Hold bool `cbor:"11,keyasint,omitempty"`
	// Idle gives it the scheduling policy and the I/O class that get only what others leave.
	Idle bool `cbor:"12,keyasint,omitempty"`
	// Isolation, if set, is where Args and Dir lie. EnvFile and Output are then absolute, and still the host's.
	Isolation *isolate.Spec `cbor:"13,keyasint,omitempty"`
}

// User is the identity that a process takes.
type User struct {
	UID    uint32   `cbor:"1,keyasint"`
	GID    uint32   `cbor:"2,keyasint"`
	Groups []uint32 `cbor:"3,keyasint,omitempty"`
}

// Start starts a child of this process in group, as leader of a new session, and returns without waiting for it to
// begin that, or to exec. If terminal is set, stdio[0] becomes its controlling terminal. The caller reaps the child,
// and closes status. That does not block, and ends when the child has become the program, or holds why it could not.
func (s *Starter) Start(plan Plan, group *cgroupfs.Entrance, in Namespaces, stdio [3]int, terminal bool) (pid, status int, err error) {
	if plan.Isolation != nil && in.Init == 0 {
		return 0, 0, errors.New("the task's namespaces have gone")
	}
	text, err := plan.text(group.Paths, in.Init)
	if err != nil {
		return 0, 0, err
	}
	// It is no pipe, which a task could keep by naming /proc/self/fd/3 as its output. The stage's one message always fits.
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return 0, 0, fmt.Errorf("make a socket pair: %w", err)
	}
	defer unix.Close(pair[1])
	r := request{plan: text, fds: append(stdio[:], pair[1])}
	r.joins, r.has_terminal = r.add(group.Files...), flag(terminal)
	if group.Dir != 0 {
		r.cgroup = r.add(group.Dir)
	}
	if pid, err = s.forkIn(in, r); err != nil {
		unix.Close(pair[0])
		return 0, 0, fmt.Errorf("make a process: %w", err)
	}
	return pid, pair[0], nil
}

// text writes the plan as stage.h describes it. Both ends are the same binary, so the format has no version.
func (p Plan) text(joins []string, initPID int) ([]byte, error) {
	text := make([]byte, 0, 4096)
	var err error
	add := func(tag byte, values ...string) {
		for _, value := range values {
			if strings.ContainsRune(value, 0) {
				err = errors.New("an argument, variable or path holds a NUL byte, which Linux cannot pass on: remove it")
			}
			text = append(append(append(text, tag), value...), 0)
		}
	}
	number := func(tag byte, n int64) { add(tag, strconv.FormatInt(n, 10)) }
	add(C.TAG_JOIN, joins...)
	add(C.TAG_ARG, p.Args...)
	add(C.TAG_ENV, p.Env...)
	add(C.TAG_DIR, p.Dir)
	number(C.TAG_UMASK, int64(p.Umask))
	number(C.TAG_OOM_SCORE, int64(p.OOMScore))
	if p.EnvFile != "" {
		add(C.TAG_ENV_FILE, p.EnvFile)
	}
	if p.Output != "" {
		add(C.TAG_OUTPUT, p.Output)
	}
	if p.Truncate {
		add(C.TAG_TRUNCATE, "")
	}
	if p.Hold {
		add(C.TAG_HOLD, "")
	}
	if p.Idle {
		add(C.TAG_IDLE, "")
	}
	if initPID != 0 {
		number(C.TAG_INIT, int64(initPID))
	}
	for _, cpu := range p.Affinity {
		number(C.TAG_CPU, int64(cpu))
	}
	if p.User != nil {
		number(C.TAG_UID, int64(p.User.UID))
		number(C.TAG_GID, int64(p.User.GID))
		for _, gid := range p.User.Groups {
			number(C.TAG_GROUP, int64(gid))
		}
	}
	return text, err
}
