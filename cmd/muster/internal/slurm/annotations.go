package slurm

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
)

// details is what a Slurm job remembers beyond its [api.Job]. It is zero for a job that came another way.
type details struct {
	// Batch is set for a script, and not for a job that srun made for itself.
	Batch bool
	// TasksPerNode has Slurm's tasks on each node of the allocation, whose members they share.
	TasksPerNode counts
	// CPUsPerTask and MemPerCPU are 0 unless they were asked for.
	CPUsPerTask int
	MemPerCPU   api.Size
	Nice        int
	NoRequeue   bool

	Comment, Account, QOS, WCKey string
	// Command is the path of the script, if it has one.
	Command string
	// Stdin, Stdout and Stderr are patterns for [fileNames], relative to the job's folder. Without Stderr, Stdout gets both.
	Stdin, Stdout, Stderr string
	// These are as they were written.
	Constraint, Dependency, Gres, Licenses, NodeList, Exclude string
}

// tasks is the number of Slurm's tasks, or 0 if it is not a Slurm job.
func (d details) tasks() int { return d.TasksPerNode.sum() }

const annotationPrefix = "slurm/"

func (d *details) texts() map[string]*string {
	return map[string]*string{
		"comment": &d.Comment, "account": &d.Account, "qos": &d.QOS, "wckey": &d.WCKey, "command": &d.Command,
		"stdin": &d.Stdin, "stdout": &d.Stdout, "stderr": &d.Stderr, "constraint": &d.Constraint, "dependency": &d.Dependency,
		"gres": &d.Gres, "licenses": &d.Licenses, "nodelist": &d.NodeList, "exclude": &d.Exclude,
	}
}

func (d details) annotations() api.Annotations {
	a := api.Annotations{}
	set := func(key, value string, given bool) {
		if given {
			a[annotationPrefix+key] = value
		}
	}
	for key, text := range d.texts() {
		set(key, *text, *text != "")
	}
	set("batch", "true", d.Batch)
	set("no-requeue", "true", d.NoRequeue)
	set("tasks-per-node", d.TasksPerNode.String(), len(d.TasksPerNode) > 0)
	set("cpus-per-task", strconv.Itoa(d.CPUsPerTask), d.CPUsPerTask != 0)
	set("mem-per-cpu", d.MemPerCPU.String(), d.MemPerCPU != 0)
	set("nice", strconv.Itoa(d.Nice), d.Nice != 0)
	return a
}

// detailsOf takes a value that cannot be read as absent: anybody may annotate a job, and listings must go on.
func detailsOf(job *api.Job) (d details) {
	get := func(key string) string { return job.Annotations[annotationPrefix+key] }
	for key, text := range d.texts() {
		*text = get(key)
	}
	d.Batch, d.NoRequeue = get("batch") == "true", get("no-requeue") == "true"
	d.TasksPerNode, _ = parseCounts(get("tasks-per-node"))
	if n, err := strconv.ParseUint(get("cpus-per-task"), 10, 31); err == nil {
		d.CPUsPerTask = int(n)
	}
	if text := get("mem-per-cpu"); text != "" {
		d.MemPerCPU, _ = api.ParseSize(text)
	}
	d.Nice, _ = strconv.Atoi(get("nice"))
	return d
}

// counts has a number for each node. Slurm writes 4,4,4,1 as 4(x3),1.
type counts []int

func (c counts) sum() (total int) {
	for _, n := range c {
		total += n
	}
	return total
}

func (c counts) String() string {
	var runs []string
	for len(c) > 0 {
		length := 1
		for length < len(c) && c[length] == c[0] {
			length++
		}
		run := strconv.Itoa(c[0])
		if length > 1 {
			run += fmt.Sprintf("(x%d)", length)
		}
		runs, c = append(runs, run), c[length:]
	}
	return strings.Join(runs, ",")
}

func parseCounts(text string) (c counts, ok bool) {
	for run := range strings.SplitSeq(text, ",") {
		number, times, repeats := strings.Cut(strings.TrimSuffix(run, ")"), "(x")
		if !repeats {
			times = "1"
		}
		n, errNumber := strconv.ParseUint(number, 10, 31)
		length, errTimes := strconv.ParseUint(times, 10, 31)
		if errNumber != nil || errTimes != nil || len(c)+int(length) > limit.GangTasks {
			return nil, false
		}
		for range length {
			c = append(c, int(n))
		}
	}
	return c, len(c) > 0
}
