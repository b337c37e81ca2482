package slurm

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
)

// In Slurm each task of an array has a job id of its own. Here it has none, so it gets a number made of its job and index.
// The short form takes every index that Slurm allows. It can be read by eye, and for the first 900 million jobs it stays
// below 2^53, which tools that hold numbers as floats need. The long form takes the other indexes.
const (
	shortBase    = 100_000_000_000 // above the id of any job
	shortIndexes = 10_000_000
	longBase     = 2_000_000_000_000_000_000
	longIndexes  = limit.Index + 1
)

// taskNumber is the job id, as Slurm's tools see it, of one task of an array.
func taskNumber(job api.JobID, index int) uint64 {
	if index < shortIndexes {
		return shortBase + uint64(job)*shortIndexes + uint64(index)
	}
	return longBase + uint64(job)*longIndexes + uint64(index)
}

// splitNumber is the inverse of [taskNumber]. Any number that is no task's is taken as a job's own id.
func splitNumber(n uint64) (job api.JobID, index int, isTask bool) {
	switch {
	case n >= longBase:
		job, index = api.JobID((n-longBase)/longIndexes), int((n-longBase)%longIndexes)
	case n >= shortBase:
		job, index = api.JobID((n-shortBase)/shortIndexes), int((n-shortBase)%shortIndexes)
	}
	if job == 0 || taskNumber(job, index) != n {
		return api.JobID(n), 0, false
	}
	return job, index, true
}

// The steps that have names in place of numbers.
const (
	batchStep  = "batch"
	externStep = "extern"
)

// jobRef is a job, some tasks of an array, or a step of either, as a user names them.
type jobRef struct {
	job api.JobID
	// tasks is zero for the whole job.
	tasks api.Array
	// step is empty, a number, [batchStep] or [externStep].
	step string
}

// parseJobRef reads "12", "12_3", "12_[1-3,7]", "12_*" or a [taskNumber], each with or without ".STEP".
func parseJobRef(text string) (jobRef, bool) {
	id, step, hasStep := strings.Cut(text, ".")
	if _, err := strconv.ParseUint(step, 10, 32); hasStep && err != nil && step != batchStep && step != externStep {
		return jobRef{}, false
	}
	id, tasks, hasTasks := strings.Cut(id, "_")
	n, err := strconv.ParseUint(id, 10, 64)
	job, index, isTask := splitNumber(n)
	if err != nil || n == 0 || job >= 1<<63 || isTask && hasTasks {
		return jobRef{}, false
	}
	ref := jobRef{job: job, step: step}
	switch {
	case isTask:
		tasks = strconv.Itoa(index)
	case !hasTasks || tasks == "*":
		return ref, true
	case strings.HasPrefix(tasks, "[") && strings.HasSuffix(tasks, "]"):
		tasks, _, _ = strings.Cut(tasks[1:len(tasks)-1], "%") // as squeue prints it, with the throttle
	}
	ref.tasks, err = parseIndexes(tasks)
	return ref, err == nil && ref.tasks.Limit == 0
}

// parseIndexes also takes an index more than once, as Slurm does.
func parseIndexes(list string) (api.Array, error) {
	if array, err := api.ParseArray(list); err == nil {
		return array, nil
	}
	return api.ParseArray(mergeRanges(list))
}

// mergeRanges joins the parts of a list such as "1-3,2,3-5" that overlap. It leaves any other text as it is.
func mergeRanges(list string) string {
	var spans []span
	for part := range strings.SplitSeq(list, ",") {
		s, ok := readSpan(part)
		if spans = append(spans, s); !ok {
			return list
		}
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.first, b.first) })
	var merged spanList
	for _, s := range spans {
		merged.add(s)
	}
	return merged.String()
}

// span is the numbers from first to last, both included.
type span struct{ first, last int }

// spanList holds rising spans that do not touch.
type spanList []span

// add takes a span that begins no lower than the last one does.
func (l *spanList) add(s span) {
	if n := len(*l); n > 0 && s.first <= (*l)[n-1].last+1 {
		(*l)[n-1].last = max((*l)[n-1].last, s.last)
		return
	}
	*l = append(*l, s)
}

func (l spanList) String() string {
	parts := make([]string, len(l))
	for i, s := range l {
		if parts[i] = strconv.Itoa(s.first); s.last > s.first {
			parts[i] += "-" + strconv.Itoa(s.last)
		}
	}
	return strings.Join(parts, ",")
}

func (r jobRef) String() string {
	text := r.job.String()
	switch {
	case r.tasks.IsZero():
	case r.tasks.Len() == 1:
		text += "_" + r.tasks.Indexes()
	default:
		text += fmt.Sprintf("_[%s]", r.tasks.Indexes())
	}
	if r.step != "" {
		text += "." + r.step
	}
	return text
}

func (r jobRef) target() api.Target { return api.Target{From: r.job, To: r.job, Tasks: r.tasks} }

// splitList cuts text at the commas and blanks that are outside brackets, and drops what is empty.
func splitList(text string) []string {
	inside := false
	return strings.FieldsFunc(text, func(r rune) bool {
		if r == '[' || r == ']' {
			inside = r == '['
		}
		return !inside && strings.ContainsRune(", \t\r\n", r)
	})
}
