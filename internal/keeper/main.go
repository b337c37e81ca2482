package keeper

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"strconv"

	"golang.org/x/sys/unix"
)

// Command is the first argument with which the binary runs as a keeper.
const Command = "keeper"

// exitTaken is the exit code of a keeper that finds another in its folder.
const exitTaken = 3

// oomScore stops short of -1000 because a start stage inherits it at
// first, and one that cannot be killed would hang at a tiny memory limit.
const oomScore = "-999"

// Main runs a keeper in the folder that args names, and returns its exit code.
// It closes stdout once it listens, and prints there why it cannot.
func Main(args []string) int {
	if len(args) == 2 && args[0] == probeArg {
		return answerProbe(args[1])
	}
	if len(args) != 1 {
		fmt.Fprintln(os.Stderr, "the keeper is started by the agent: run `muster agent`")
		return 2
	}
	k, err := open(Folder(args[0]), slog.New(slog.NewTextHandler(os.Stderr, nil)))
	if err == nil {
		err = unix.Dup3(k.null, unix.Stdout, 0)
	}
	if err != nil {
		fmt.Println(explain(err))
		if errors.Is(err, errTaken) {
			return exitTaken
		}
		return 1
	}
	k.run()
	return 0
}

// Signals meant for the agent, such as from `killall muster`, must not cost the tasks their parent.
var straySignals = []os.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGTERM, unix.SIGPIPE}

// catchStraySignals does not ignore them, or a start stage would miss a stop that comes early.
func catchStraySignals() { signal.Notify(make(chan os.Signal, 1), straySignals...) }

// settle makes this process fit to outlive whatever started it.
func settle() error {
	catchStraySignals()
	_ = os.WriteFile("/proc/self/comm", []byte("muster-keeper"), 0)   // It is only for ps.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte(oomScore), 0) // It takes privilege.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("become the reaper of the tasks' orphans: %w", err)
	}
	return nil
}

// closeInherited closes what the agent's own parent left open, who may be waiting for that.
// Go opens everything close-on-exec, so any other descriptor was inherited.
func closeInherited() {
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && fd > unix.Stderr && flags&unix.FD_CLOEXEC == 0 {
			unix.Close(fd)
		}
	}
}
