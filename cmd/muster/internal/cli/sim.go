package cli

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/api"
	"github.com/muster/muster/cmd/muster/internal/manifest"
	"github.com/muster/muster/internal/sim"
)

func (a *app) simCommand() *cobra.Command {
	var options sim.Options
	var events string
	cmd := &cobra.Command{
		Use:   "sim FILE...",
		Short: "Replay a workload through the real scheduler; needs no agent",
		Long: `Replay a workload through the real scheduler on a virtual clock, until nothing
more can happen. The same files always give the same result.

A file is a trace in Standard Workload Format (.swf or .swf.gz), manifests, or -
for stdin. In manifests a node also has count, resources, numa, numaPolicy,
oversell and sim.fail, and a job or a service has sim.submit, sim.runtime and
sim.usage. What get prints of a live pool as YAML or JSON is valid too, and an
object in a later file replaces one of the same name.`,
		Example: `  muster sim KTH-SP2-1996.swf.gz --order short-first
  muster sim pool.yaml jobs.yaml --until 7d --events events.jsonl -o json`,
		Args: needs(1, unlimited, "files: a trace, manifests, or both"),
	}
	f, flags := formatFlag(cmd), cmd.Flags()
	choiceFlag(cmd, &options.Order, "order", "", "use this `order` in every queue", api.OrderFair, api.OrderFairTasks, api.OrderFIFO, api.OrderShortFirst)
	flags.Func("until", "end the replay at this `duration` on its clock", intoPointer(&options.Until, api.ParseDuration))
	flags.Func("origin", "the `time` at which the clock starts (default: a live pool's first submission, else midnight UTC before the first date named)",
		into(&options.Origin, func(s string) (time.Time, error) { return manifest.ParseTime(s, time.Local) }))
	wordFlag(flags, &events, "events", "write a line of JSON for each change of a task to this `file`, or - for stdout in place of the result")
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		if err := checkNoInput(events, paths); err != nil {
			return err
		}
		defer tuneHeap()()
		w, err := a.readWorkload(cmd.Context(), paths)
		if err != nil {
			return err
		}
		result, err := a.replay(w, options, events)
		if err != nil {
			return err
		}
		a.reportLeft(result)
		if events == "-" {
			return nil
		}
		return a.printReplay(*f, result)
	}
	return cmd
}

// checkNoInput keeps the events from being written over a file of the workload.
func checkNoInput(events string, paths []string) error {
	out, _ := os.Stat(events)
	for _, path := range paths {
		if in, err := os.Stat(path); err == nil && in.Mode().IsRegular() && os.SameFile(in, out) {
			return usagef("--events would overwrite %s, which is part of the workload: name another file", path)
		}
	}
	return nil
}

func (a *app) replay(w *sim.Workload, options sim.Options, events string) (*sim.Result, error) {
	bar := replayBar{out: a.stderr, columns: func() int { return terminalWidth(a.stderr) }, next: time.Now().Add(longReplay)}
	defer bar.clear()
	if bar.columns() > 0 && (events != "-" || terminalWidth(a.stdout) == 0) {
		options.Progress = bar.draw
	}
	options.Refused = func(source, kind, name string, why error) {
		bar.clear()
		a.noticef("%s: %s %s is refused: %v", source, strings.ToLower(kind), cmp.Or(name, "without a name"), why)
	}
	if events == "" {
		return sim.Run(w, options)
	}
	log := eventLog{path: events}
	if events == "-" {
		log.out = bufio.NewWriter(a.stdout)
	}
	options.Event = log.write
	result, err := sim.Run(w, options)
	if err == nil {
		err = log.open()
	}
	return result, cmp.Or(err, log.close())
}

// eventLog makes its file only once it is needed, so that a workload which is refused leaves an earlier one alone.
type eventLog struct {
	path string
	file *os.File
	out  *bufio.Writer
}

func (l *eventLog) open() (err error) {
	if l.out == nil {
		if l.file, err = os.Create(l.path); err == nil {
			l.out = bufio.NewWriter(l.file)
		}
	}
	return unwritten(err)
}

func (l *eventLog) write(e sim.Event) error {
	if err := l.open(); err != nil {
		return err
	}
	return unwritten(json.NewEncoder(l.out).Encode(e))
}

func (l *eventLog) close() (err error) {
	if l.out != nil {
		err = l.out.Flush()
	}
	if l.file != nil {
		err = errors.Join(err, l.file.Close())
	}
	return unwritten(err)
}

func unwritten(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot write the events: %w", err)
}
