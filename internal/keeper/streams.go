package keeper

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/keeper/output"
)

// streams are the standard input, output and error of a process.
type streams struct {
	process *process
	// theirs are the child's ends, until it has started.
	theirs [3]int
	// sources are read for stdout and stderr. A terminal is the only source, and the input too.
	sources  []*os.File
	terminal *os.File
	input    *input // nil unless attached
	spool    *spool
	pumps    sync.WaitGroup
}

// speakFor sets descriptors aside, if there are that many.
func (k *keeper) speakFor(descriptors int64) bool {
	if uint64(k.spoken.Add(descriptors))+descriptorsInReserve > k.descriptors {
		k.spoken.Add(-descriptors)
		return false
	}
	return true
}

func (p *process) openStreams() (*streams, error) {
	k := p.keeper
	if !k.speakFor(descriptorsPerProcess) {
		return nil, fmt.Errorf("too many open files: the node's limit of %d allows %d tasks at once; raise the agent's (ulimit -n, LimitNOFILE)",
			k.descriptors, (max(k.descriptors, descriptorsInReserve)-descriptorsInReserve)/descriptorsPerProcess)
	}
	s := &streams{process: p, theirs: [3]int{k.null, k.null, k.null}, spool: newSpool(&p.spec, &p.changed)}
	var err error
	if attach := p.spec.Attach; attach != nil && attach.Terminal != nil {
		err = s.openTerminal(*attach.Terminal)
	} else {
		err = s.openPipes()
	}
	if err != nil {
		s.closeTheirs()
		s.end()
		return nil, fmt.Errorf("cannot connect the input and output: %w", err)
	}
	return s, nil
}

func (s *streams) openPipes() error {
	if s.process.spec.Attach != nil {
		ours, err := s.openPipe(unix.Stdin)
		if err != nil {
			return err
		}
		s.input = newInput(ours, false)
	}
	if s.process.spec.Plan.Output != "" {
		return nil
	}
	for _, fd := range []int{unix.Stdout, unix.Stderr} {
		ours, err := s.openPipe(fd)
		if err != nil {
			return err
		}
		s.sources = append(s.sources, ours)
	}
	return nil
}

// openPipe connects the child's descriptor fd, and returns the keeper's end.
func (s *streams) openPipe(fd int) (*os.File, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, err
	}
	ours, theirs := ends[0], ends[1]
	if fd == unix.Stdin {
		ours, theirs = theirs, ours
	}
	s.theirs[fd] = theirs
	// Only its owner can open a pipe again, as /dev/stdout does.
	if err := errors.Join(s.process.handOver(theirs), unix.SetNonblock(ours, true)); err != nil {
		unix.Close(ours)
		return nil, err
	}
	return os.NewFile(uintptr(ours), "pipe"), nil
}

func (s *streams) openTerminal(size Terminal) error {
	master, slave, err := pty.Open()
	if err != nil {
		return err
	}
	defer master.Close()
	defer slave.Close()
	theirs, err := unix.FcntlInt(slave.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	s.theirs = [3]int{theirs, theirs, theirs}
	// The library's file blocks, and so would heed neither a deadline nor Close.
	fd, err := unix.FcntlInt(master.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	err = unix.SetNonblock(fd, true)
	s.terminal = os.NewFile(uintptr(fd), "terminal")
	s.sources, s.input = []*os.File{s.terminal}, newInput(s.terminal, true)
	return errors.Join(err, s.resize(size), s.process.handOver(theirs))
}

func (s *streams) resize(size Terminal) error {
	raw, err := s.terminal.SyscallConn()
	if err != nil {
		return err
	}
	closed := raw.Control(func(fd uintptr) {
		err = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Row: size.Rows, Col: size.Cols})
	})
	return errors.Join(closed, err)
}

func (s *streams) closeTheirs() {
	for _, fd := range slices.Compact(s.theirs[:]) {
		if fd != s.process.keeper.null {
			unix.Close(fd)
		}
	}
}

// begin starts to carry output, once the child has its ends.
func (s *streams) begin() {
	for stream, source := range s.sources {
		s.pumps.Go(func() { s.pump(output.Stream(stream), source) })
	}
	if s.input != nil {
		s.process.readers.whenAway(s.detach)
	}
}

// detach gives up on the reader. Closing a terminal hangs it up.
func (s *streams) detach() {
	s.process.keeper.steps.RLock()
	defer s.process.keeper.steps.RUnlock()
	s.spool.detach() // Closing waits for the pump, which may be waiting for the reader.
	s.input.file.Close()
	if s.process.isExec {
		s.process.abandon()
	}
}

// end takes what is left in the pipes, and closes them. It does not wait for
// their end, since a process that escaped may hold them open. It returns what went wrong with the output, or "".
func (s *streams) end() string {
	s.process.readers.whenAway(nil)
	s.spool.hurry()
	for _, source := range s.sources {
		_ = source.SetReadDeadline(time.Now()) // A terminal may have been hung up.
	}
	s.pumps.Wait()
	for _, source := range s.sources {
		source.Close()
	}
	if s.input != nil {
		s.input.file.Close()
	}
	s.process.keeper.spoken.Add(-descriptorsPerProcess)
	return s.spool.close()
}

// mostLeft is the most that a pipe can hold, unless root has enlarged it.
const mostLeft = 1 << 20

func (s *streams) pump(stream output.Stream, source *os.File) {
	raw, err := source.SyscallConn()
	if err != nil {
		return
	}
	var moved int
	move := func(fd uintptr) (ready bool) {
		moved, err = s.spool.take(stream, int(fd))
		return !errors.Is(err, unix.EAGAIN)
	}
	for raw.Read(move) == nil {
		if moved <= 0 {
			return
		}
	}
	_ = raw.Control(func(fd uintptr) { // It fails on a terminal that was hung up.
		for left := mostLeft; left > 0 && move(fd) && moved > 0; {
			left -= moved
		}
	})
}
