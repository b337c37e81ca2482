package gpus

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/muster/muster/topology"
)

// A probe is run as "muster Command MODE ADDRESS...", and prints JSON.
const (
	Command = "gpu-probe"
	// ModeRead prints a [Reading] for each address, or none if the driver's library is not installed.
	ModeRead = "read"
	// ModeListen prints an [Event] a line, until its input ends.
	ModeListen = "listen"
)

// Reading is what the driver says of one GPU.
type Reading struct {
	Model string
	Mem   int64
	Minor *int
	Fault string
	// Peers counts its active NVLinks by the address at their other end, and Switched those that end at a switch.
	Peers    map[string]int
	Switched int
}

// Event is an error that the driver has raised for a GPU, and that is not the doing of a program.
type Event struct {
	PCI string
	Xid uint64
}

// A Driver asks NVIDIA's driver. It is for one goroutine.
type Driver struct {
	// Patience is how long an answer may take.
	Patience time.Duration
	// overdue, unless nil, is closed when a probe that has been killed is gone. One that waits in the kernel may never be.
	overdue chan struct{}
}

// NewDriver allows for a driver that first has to wake every GPU.
func NewDriver() *Driver { return &Driver{Patience: 30 * time.Second} }

var errNoAnswer = errors.New("the nvidia driver does not answer")

// Describe completes this host's GPUs. An error means that the driver could not be asked; the GPUs are still described without it.
func (d *Driver) Describe(ctx context.Context, found []topology.GPU) ([]GPU, error) {
	addresses := askable(Of(found))
	if len(addresses) == 0 {
		return Of(found), nil
	}
	readings, err := d.read(ctx, addresses)
	if errors.Is(err, errNoAnswer) { // then it would not answer a task either
		readings = map[string]Reading{}
		for _, address := range addresses {
			readings[address] = Reading{Fault: err.Error()}
		}
		err = nil
	}
	return merge(found, readings), err
}

// askable lists NVIDIA's GPUs that are not known to be at fault.
func askable(gpus []GPU) (addresses []string) {
	for _, gpu := range gpus {
		if gpu.Vendor == "NVIDIA" && gpu.Fault == "" {
			addresses = append(addresses, gpu.PCI)
		}
	}
	return addresses
}

func probe(ctx context.Context, mode string, addresses []string) *exec.Cmd {
	// This path is the running binary even after an upgrade has replaced the file.
	cmd := exec.CommandContext(ctx, "/proc/self/exe", append([]string{Command, mode}, addresses...)...)
	cmd.Args[0], cmd.WaitDelay = os.Args[0], time.Second
	return cmd
}

func (d *Driver) read(ctx context.Context, addresses []string) (readings map[string]Reading, err error) {
	limited, cancel := context.WithTimeoutCause(ctx, d.Patience, errNoAnswer)
	defer cancel()
	if d.overdue != nil {
		select {
		case <-d.overdue:
			d.overdue = nil
		case <-limited.Done():
			return nil, context.Cause(limited)
		}
	}
	var stdout, stderr bytes.Buffer
	var failure error
	cmd, ended := probe(limited, ModeRead, addresses), make(chan struct{})
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	go func() {
		defer close(ended)
		failure = cmd.Run()
	}()
	select {
	case <-ended:
	case <-limited.Done():
	}
	if limited.Err() != nil {
		d.overdue = ended
		return nil, context.Cause(limited)
	}
	if failure == nil {
		failure = json.Unmarshal(stdout.Bytes(), &readings)
	}
	if failure != nil {
		return nil, failed(failure, &stderr)
	}
	return readings, nil
}

// listen passes on the events of some GPUs until ctx ends, or the probe does.
func listen(ctx context.Context, addresses []string, events chan<- Event) error {
	var stderr bytes.Buffer
	cmd := probe(ctx, ModeListen, addresses)
	cmd.Stderr = &stderr
	// The probe ends with its input, and so with this process, however that dies.
	_, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return err
	}
	for lines, e := json.NewDecoder(stdout), (Event{}); lines.Decode(&e) == nil; {
		select {
		case events <- e:
		case <-ctx.Done():
		}
	}
	if err := cmd.Wait(); err != nil && ctx.Err() == nil {
		return failed(err, &stderr)
	}
	return nil
}

func failed(err error, stderr *bytes.Buffer) error {
	first, _, _ := strings.Cut(strings.TrimSpace(stderr.String()), "\n")
	return fmt.Errorf("cannot ask the nvidia driver (%w): %.200s", err, first)
}
