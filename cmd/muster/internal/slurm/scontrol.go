package slurm

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/muster/muster/cmd/muster/internal/manifest"
	"github.com/muster/muster/cmd/muster/internal/terminal"
	"github.com/muster/muster/internal/limit"
)

const scontrolHelp = `Usage: scontrol [-o] [-d] COMMAND

Show or change jobs, nodes and partitions.

  show job [ID] | node [HOSTS] | partition [NAME] | config
  show hostnames [HOSTS] | hostlist NAMES | hostlistsorted NAMES
  hold IDS | release IDS | requeue IDS | suspend IDS | resume IDS
  update JobId=ID FIELD=VALUE...
      JobName Partition TimeLimit StartTime Priority Nice Comment ArrayTaskThrottle NumCPUs MinCPUsNode MinMemoryNode
  update PartitionName=NAME FIELD=VALUE...
      State=UP|DRAIN MaxTime DefaultTime DefMemPerNode
      AdaptSchedInterval=MINUTES AdaptMinJobElapsed=SECONDS AdaptMemBasis=MAX|AVE
      AdaptCpuMode=INC_DEC|INC|DEC|NONE AdaptMemMode=INC_DEC|INC|DEC|NONE
  update NodeName=HOSTS State=DRAIN Reason=TEXT | State=RESUME
  write batch_script ID [FILE]
  ping | version

  -o, --oneliner            each record on one line
  -d, --details             also the CPUs and memory of a job on each node

Examples:
  scontrol update JobId=12 TimeLimit=+30
`

// control is one run of scontrol.
type control struct {
	*session
	oneLine, detailed, quiet bool
}

// keyword is a command of scontrol, or something to show. Any start of its name will do that has the least number of letters.
type keyword struct {
	name  string
	least int
	run   func(args []string) error
}

func findKeyword(all []keyword, word string) *keyword {
	i := slices.IndexFunc(all, func(k keyword) bool { return len(word) >= k.least && strings.HasPrefix(k.name, strings.ToLower(word)) })
	if i < 0 {
		return nil
	}
	return &all[i]
}

func scontrol(s *session, args []string) error {
	c := &control{session: s}
	var clusterNamed bool
	words, err := s.readOptions(scontrolHelp, append(s.poolOptions("muster get", &clusterNamed),
		switchOption("oneliner", 'o', &c.oneLine), switchOption("details", 'd', &c.detailed), switchOption("quiet", 'Q', &c.quiet),
		alwaysSo("all", 'a'), alwaysSo("hide", 0), alwaysSo("future", 'F'), s.meaningless("verbose", 'v', noValue, "there is no more to tell"),
		unsupported("uid", 'u', needsValue, "the pool knows its caller from the kernel"),
	), args)
	if err != nil {
		return err
	} else if len(words) == 0 {
		return errors.New("give a command, as in scontrol show job 12: there is no interactive mode")
	}
	k := findKeyword(c.commands(), words[0])
	switch {
	case k != nil && len(words) == 1 && !slices.Contains([]string{"ping", "version", "help"}, k.name):
		return c.refuse("too few arguments for keyword:%s", words[0])
	case k != nil:
		return k.run(words[1:])
	case slices.Contains(strings.Fields(otherCommands), strings.ToLower(words[0])):
		return fmt.Errorf("%s is not supported: scontrol --help lists what is", words[0])
	}
	return c.refuse("invalid keyword: %s", words[0])
}

const otherCommands = `abort cancel_reboot cluster completing create delete errnumstr fsdampeningfactor getaddrs listjobs listpids liststeps notify pidinfo power
reboot reconfigure requeuehold schedloglevel setdebug setdebugflags shutdown takeover token top wait_job`

const otherEntities = "reservations steps licenses aliases assoc_mgr bbstat burstbuffer daemons dwstat federation frontend slurmd topology"

func (c *control) commands() []keyword {
	return []keyword{
		{"show", 3, c.show}, {"update", 1, c.update}, {"write", 5, c.writeScript},
		{"hold", 4, c.hold}, {"uhold", 5, c.hold}, {"release", 3, c.release}, {"requeue", 3, c.requeue}, {"suspend", 2, c.suspend}, {"resume", 3, c.resume},
		{"version", 4, func([]string) error { return c.version() }},
		{"help", 2, func([]string) error { _, err := io.WriteString(c.stdout, scontrolHelp); return err }},
		{"ping", 3, func([]string) error {
			cl, err := c.loadCluster()
			if err != nil {
				return err
			}
			return c.printLines(cl.pong())
		}},
	}
}

func (c *control) show(args []string) error {
	what, value, hasValue := strings.Cut(args[0], "=")
	if args = args[1:]; hasValue {
		args = append([]string{value}, args...)
	}
	k := findKeyword([]keyword{
		{"jobs", 1, c.showJobs}, {"jobid", 4, c.showJobs}, {"nodes", 1, c.showNodes}, {"nodename", 5, c.showNodes},
		{"partitions", 1, c.showPartitions}, {"partitionname", 10, c.showPartitions}, {"config", 1, c.showConfig},
		{"hostnames", 5, c.showHostNames}, {"hostlist", 5, c.hostList(compressHosts)}, {"hostlistsorted", 9, c.hostList(sortedHosts)},
	}, what)
	switch {
	case k != nil && len(args) > 1:
		return c.refuse("too many arguments for keyword:show")
	case k != nil:
		return k.run(args)
	}
	for other := range strings.FieldsSeq(otherEntities) {
		if what != "" && strings.HasPrefix(other, strings.ToLower(what)) {
			return fmt.Errorf("show %s is not supported: scontrol --help lists what is, and muster get shows the rest", other)
		}
	}
	return c.refuse("invalid entity:%s for keyword:show ", what)
}

// refuse ends with one of the messages that scontrol prints without its name.
func (c *control) refuse(format string, args ...any) error {
	c.plainf(format, args...)
	return exitStatus(1)
}

// notFound is on stdout, as in Slurm.
func (c *control) notFound(kind, name string) error {
	if c.quiet {
		return exitStatus(1)
	}
	return cmp.Or(c.printLines(kind+" "+name+" not found"), error(exitStatus(1)))
}

func (c *control) printLines(lines ...string) error {
	return c.buffered(func(out *bufio.Writer) error {
		for _, line := range lines {
			fmt.Fprintln(out, terminal.Printable(line))
		}
		return nil
	})
}

// record is the lines that describe one thing.
type record []string

func (r *record) addf(format string, args ...any) { *r = append(*r, fmt.Sprintf(format, args...)) }

func (c *control) printRecords(records []record) error {
	var lines []string
	for _, r := range records {
		if c.oneLine {
			lines = append(lines, strings.Join(r, " "))
			continue
		}
		lines = append(lines, r[0])
		for _, line := range r[1:] {
			lines = append(lines, "   "+line)
		}
		lines = append(lines, "")
	}
	return c.printLines(lines...)
}

func (c *control) showHostNames(args []string) error {
	list := cmp.Or(append(args, c.getenv("SLURM_JOB_NODELIST"), c.getenv("SLURM_NODELIST"))...)
	if list == "" {
		c.errorf("host list is empty")
		return nil
	}
	names, err := expandHosts(list)
	if err != nil {
		return err
	}
	return c.printLines(names...)
}

// hostList takes names, or the absolute path of a file of them.
func (c *control) hostList(compress func([]string) string) func([]string) error {
	return func(args []string) error {
		if len(args) == 0 {
			return c.refuse("too few arguments for keyword:show")
		}
		list := args[0]
		if strings.HasPrefix(list, "/") {
			f, err := os.Open(list)
			if err != nil {
				return err
			}
			defer f.Close()
			if list, err = manifest.ReadText(list, f, limit.Request); err != nil {
				return err
			}
		}
		names, err := expandHosts(list)
		if err != nil {
			return err
		}
		return c.printLines(compress(names))
	}
}

func (c *control) writeScript(args []string) error {
	if findKeyword([]keyword{{name: "batch_script", least: 5}}, args[0]) == nil || len(args) < 2 || len(args) > 3 {
		return errors.New("only write batch_script ID [FILE] is supported")
	}
	ref, ok := parseJobRef(args[1])
	if !ok {
		return errors.New("job script retrieval failed: " + invalidJob)
	}
	job, err := c.client().Job(c.ctx, ref.job)
	if err != nil {
		return fmt.Errorf("job script retrieval failed: %w", err)
	} else if job.Script == "" {
		return fmt.Errorf("job script retrieval failed: job %d has none, or is another user's", job.ID)
	}
	path := cmp.Or(append(args[2:], fmt.Sprintf("slurm-%d.sh", job.ID))...)
	if path == "-" {
		_, err = io.WriteString(c.stdout, printableLines(job.Script))
		return err
	} else if err := os.WriteFile(path, []byte(job.Script), 0o666); err != nil {
		return err
	}
	return c.printLines(fmt.Sprintf("batch script for job %d written to %s", job.ID, path))
}
