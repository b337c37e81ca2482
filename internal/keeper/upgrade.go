package keeper

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unsafe"

	"github.com/fxamacker/cbor/v2"
	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/wire"
)

// What follows holds for every release, whatever its protocolVersion, since it is how a keeper gets from one to another.
//
//  1. The agent sends an upgradeRequest, and the keeper an upgradeReply.
//  2. The agent sends one byte, and with it the descriptor of a binary.
//  3. Unless it runs that file already, the keeper runs `BINARY keeper takes-handover VERSION`,
//     and if that prints [canTake] executes it, with [handoverVariable] set.
//  4. The keeper, old or new, sends a second upgradeReply.
const (
	probeArg         = "takes-handover"
	canTake          = "muster takes this handover"
	handoverVariable = "MUSTER_KEEPER_HANDOVER"
)

type upgradeRequest struct {
	Upgrade bool `cbor:"7,keyasint"`
}

type upgradeReply struct {
	Refusal  *Refusal `cbor:"1,keyasint,omitempty"`
	Upgraded bool     `cbor:"5,keyasint,omitempty"`
}

const (
	ownBinary = "/proc/self/exe"
	probeWait = 10 * time.Second
)

// Upgrade has the folder's keeper become the binary at path, with all its processes, and reports whether
// that was another file. After a [*Refusal] the keeper is as it was. No [Client] may be connected.
func (f Folder) Upgrade(ctx context.Context, path string) (upgraded bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, answerWait)
	defer cancel()
	binary, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return false, refuse(Failed, "cannot open %s: %v", path, err)
	}
	defer unix.Close(binary)
	stream, err := f.dial(ctx)
	if err != nil {
		return false, err
	}
	defer stream.Close()
	defer context.AfterFunc(ctx, func() { stream.Close() })()
	conn := wire.NewConn(stream)
	hear := func(sendErr error) (bool, error) {
		if sendErr != nil {
			return false, sendErr
		}
		answer, err := wire.Receive[upgradeReply](conn)
		if answer.Refusal != nil {
			err = answer.Refusal
		}
		return answer.Upgraded, err
	}
	if _, err := hear(wire.Send(conn, upgradeRequest{true})); err != nil {
		return false, err
	}
	_, _, err = stream.(*net.UnixConn).WriteMsgUnix([]byte{0}, unix.UnixRights(binary), nil)
	return hear(err)
}

// serveUpgrade returns only if the keeper stays what it is.
func (k *keeper) serveUpgrade(stream *net.UnixConn, conn *wire.Conn) {
	if wire.Send(conn, upgradeReply{}) != nil {
		return
	}
	binary, err := receiveFile(stream)
	if err == nil {
		defer binary.Close()
		err = k.upgrade(binary, stream)
	}
	var answer upgradeReply
	if err != nil {
		answer.Refusal = refuse(Failed, "%v", err)
	}
	_ = wire.Send(conn, answer) // The caller may have given up.
}

func receiveFile(stream *net.UnixConn) (*os.File, error) {
	control := make([]byte, unix.CmsgSpace(4))
	_, n, _, _, err := stream.ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return nil, err
	}
	if messages, _ := unix.ParseSocketControlMessage(control[:n]); len(messages) == 1 {
		if fds, _ := unix.ParseUnixRights(&messages[0]); len(fds) == 1 {
			return os.NewFile(uintptr(fds[0]), "the new binary"), nil
		}
	}
	return nil, errors.New("the new binary's descriptor did not arrive: the keeper may have too many files open")
}

func (k *keeper) upgrade(binary *os.File, caller *net.UnixConn) error {
	theirs, err := binary.Stat()
	if err != nil {
		return err
	}
	if ours, err := os.Stat(ownBinary); err != nil || os.SameFile(ours, theirs) {
		return err
	}
	k.serving.Lock()
	defer k.serving.Unlock()
	if !k.stay() {
		return nil // The caller starts a keeper of its own.
	}
	defer k.mayLeave()
	if err := k.probe(binary); err != nil {
		return err
	}
	h, resume := k.suspend(caller)
	defer resume()
	return h.exec(binary)
}

// stay keeps the keeper from leaving, unless it has begun to.
func (k *keeper) stay() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.upgrading = true
	return !k.leaving
}

func (k *keeper) mayLeave() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.upgrading = false
	k.leaveIfIdle()
}

// probe asks a binary whether it can take over. Past the exec there is no way back.
func (k *keeper) probe(binary *os.File) error {
	answer, theirs, err := os.Pipe()
	if err != nil {
		return err
	}
	defer answer.Close()
	probe, err := k.children.start(func() (int, error) {
		return syscall.ForkExec("/proc/self/fd/3", []string{os.Args[0], Command, probeArg, strconv.Itoa(handoverVersion)},
			&syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{uintptr(k.null), theirs.Fd(), theirs.Fd(), binary.Fd()}})
	})
	theirs.Close()
	if err != nil {
		return fmt.Errorf("the new binary cannot be run: %w", err)
	}
	defer k.children.signal(probe, unix.SIGKILL)
	_ = answer.SetReadDeadline(time.Now().Add(probeWait)) // A pipe takes one.
	text, err := io.ReadAll(io.LimitReader(answer, 512))
	if err != nil {
		return fmt.Errorf("the new binary has not said within %v whether it can take over", probeWait)
	}
	if said := strings.TrimSpace(string(text)); said != canTake {
		return fmt.Errorf("the new binary cannot take over; it said %q", said)
	}
	return nil
}

// answerProbe is the new binary's side of probe.
func answerProbe(version string) int {
	if version != strconv.Itoa(handoverVersion) {
		fmt.Printf("the keeper hands over in format %s, and this release knows %d\n", version, handoverVersion)
		return 1
	}
	fmt.Println(canTake)
	return 0
}

// exec returns only if it fails, and has then undone all that it did.
func (h *handover) exec(binary *os.File) error {
	data, err := cbor.Marshal(h)
	if err != nil {
		return err
	}
	// The record stays in memory, so that a full disk is no obstacle.
	fd, err := unix.MemfdCreate("handover", 0)
	if err != nil {
		return fmt.Errorf("make a file in memory: %w", err)
	}
	record := os.NewFile(uintptr(fd), "handover")
	defer record.Close()
	if _, err := record.WriteAt(data, 0); err != nil {
		return err
	}
	for _, fd := range h.descriptors {
		defer unix.CloseOnExec(fd)
		if _, err := unix.FcntlInt(uintptr(fd), unix.F_SETFD, 0); err != nil {
			return fmt.Errorf("keep descriptor %d open: %w", fd, err)
		}
	}
	// A handler is lost in an exec, but being ignored is not.
	signal.Ignore(straySignals...)
	defer catchStraySignals()
	// Exec goes back to the soft limit that this process began with, which tasks
	// get too. Go would forget that one if it were asked to raise the limit again.
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		return fmt.Errorf("read the limit on open files: %w", err)
	}
	err = syscall.Exec(fmt.Sprintf("/proc/self/fd/%d", binary.Fd()), os.Args, append(os.Environ(), fmt.Sprintf("%s=%d", handoverVariable, fd)))
	_, _, _ = unix.RawSyscall6(unix.SYS_PRLIMIT64, 0, unix.RLIMIT_NOFILE, uintptr(unsafe.Pointer(&limit)), 0, 0, 0)
	return fmt.Errorf("execute the new binary: %w", err)
}
