package slurm

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/api"
)

// assignment is one FIELD=VALUE of an update, with the field in lower case.
type assignment struct{ field, value, whole string }

func (a assignment) invalid(hint string) error {
	return fmt.Errorf("Invalid input: %s: give %s", a.whole, hint) //nolint:staticcheck // Slurm's words
}

func (c *control) notSupported(a assignment) error {
	c.plainf("Update of this parameter is not supported: %s", a.whole)
	return c.refuse("Request aborted")
}

func (c *control) update(words []string) error {
	var all []assignment
	for i := 0; i < len(words); i++ {
		word := words[i]
		if !strings.Contains(word, "=") && i+1 < len(words) { // as in "update job 12 …"
			word, i = word+"="+words[i+1], i+1
		}
		field, value, _ := strings.Cut(word, "=")
		if stem := strings.TrimRight(field, "+-"); stem != field { // TimeLimit+=5
			field, value = stem, field[len(stem):]+value
		}
		all = append(all, assignment{strings.ToLower(field), value, word})
	}
	for _, kind := range []struct {
		names  []string
		update func(string, []assignment) error
	}{
		{[]string{"jobid", "job"}, c.updateJobs}, {[]string{"nodename", "node"}, c.updateNodes}, {[]string{"partitionname", "partition"}, c.updatePartition},
	} {
		if i := slices.IndexFunc(all, func(a assignment) bool { return slices.Contains(kind.names, a.field) }); i >= 0 && len(all) == 1 {
			return c.refuse("No changes specified")
		} else if i >= 0 {
			name := all[i].value
			return kind.update(name, slices.Delete(all, i, i+1))
		}
	}
	c.plainf("No valid entity in update command")
	return c.refuse(`Input line must include "NodeName", "PartitionName" or "JobId"`)
}

// jobUpdate is what is asked of each job.
type jobUpdate struct {
	change  api.JobChange
	booking api.Booking
	// longer is added to the time limit.
	longer  api.Duration
	nice    *int
	comment *string
}

func (c *control) updateJobs(ids string, all []assignment) error {
	var u jobUpdate
	for _, a := range all {
		if known, err := u.set(a, c.now); err != nil {
			return err
		} else if !known {
			return c.notSupported(a)
		}
	}
	return c.steer([]string{ids}, steering{do: func(ref jobRef, job *api.Job) error { return c.updateJob(u, ref, job) }})
}

func (u *jobUpdate) set(a assignment, now time.Time) (known bool, err error) {
	n, errNumber := strconv.Atoi(a.value)
	hint, ok := "a whole number", errNumber == nil
	switch a.field {
	case "name", "jobname":
		u.change.Name, ok = &a.value, true
	case "partition":
		u.change.Queue, ok = &a.value, true
	case "comment":
		u.comment, ok = &a.value, true
	case "priority":
		u.change.Priority = &n
	case "nice":
		u.nice = &n
	case "arraytaskthrottle":
		u.change.ArrayLimit = &n
	case "numcpus", "mincpusnode":
		u.booking.CPUs, hint, ok = api.CPUs(n)*api.CPU, "a number of CPUs", ok && n > 0 && n <= maxCount
	case "minmemorynode":
		u.booking.Mem, err = megabytes("mem", a.value)
		hint, ok = "megabytes, or a size such as 4G", err == nil && u.booking.Mem > 0
	case "starttime", "eligibletime":
		var begin time.Time
		begin, ok = readBegin(a.value, now)
		u.change.Begin, hint = &begin, "a time such as now+1hour or 2027-01-05T09:00"
	case "timelimit", "time":
		var limit api.Duration
		limit, ok = readLimit(strings.TrimLeft(a.value, "+-"))
		switch hint = "minutes, or [days-]hours:minutes:seconds"; {
		case strings.HasPrefix(a.value, "+"):
			u.longer = limit
		case strings.HasPrefix(a.value, "-"):
			u.longer = -limit
		default:
			u.change.Time = &limit
		}
	default:
		return false, nil
	}
	if !ok {
		return true, a.invalid(hint)
	}
	return true, nil
}

func (c *control) updateJob(u jobUpdate, ref jobRef, job *api.Job) error {
	d, change := detailsOf(job), u.change
	switch {
	case job.Status.State.Ended():
		return verdict(jobFinished)
	case u.booking != api.Booking{} && job.IsGang():
		return verdict("The CPUs and memory of several nodes or tasks cannot be changed")
	case u.longer != 0 && (job.Time == 0 || job.Time+u.longer <= 0):
		return verdict("There is no time limit to add to, or too little to take from")
	case u.longer != 0:
		change.Time = new(job.Time + u.longer)
	}
	if u.nice != nil && change.Priority == nil {
		change.Priority = new(job.Priority + d.Nice - *u.nice)
	}
	if change.Priority != nil && *change.Priority == 0 && u.nice == nil && job.Status.Counts.Pending > 0 { // which is Slurm's hold
		if err := c.apply(api.Hold, api.Action{}, ref); err != nil {
			return err
		}
		change.Priority = nil
	}
	if change.Name != nil || change.Queue != nil || change.Priority != nil || change.Time != nil || change.Begin != nil || change.ArrayLimit != nil {
		if err := c.apply(api.Update, api.Action{Change: &change}, ref); err != nil {
			return err
		}
	}
	if u.booking != (api.Booking{}) {
		if err := c.apply(api.ResizeTasks, api.Action{Booking: &u.booking}, ref); err != nil {
			return err
		}
	}
	if u.nice == nil && u.comment == nil {
		return nil
	}
	return c.annotate(job.ID, func(d *details) { d.Nice, d.Comment = *cmp.Or(u.nice, &d.Nice), *cmp.Or(u.comment, &d.Comment) })
}

func (c *control) annotate(id api.JobID, edit func(*details)) error {
	job, err := c.client().Job(c.ctx, id)
	if err != nil {
		return err
	}
	d := detailsOf(job)
	for key := range d.annotations() {
		delete(job.Annotations, key)
	}
	edit(&d)
	own := job.Annotations
	job.Annotations, job.Status = d.annotations(), nil
	maps.Copy(job.Annotations, own)
	return c.client().ReplaceJob(c.ctx, job)
}
