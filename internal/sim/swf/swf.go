// Package swf reads traces in the Standard Workload Format of the Parallel
// Workloads Archive, and cleans them as the studies that use them do.
package swf

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/sim"
)

// Bounds on a trace, once it is unpacked.
const (
	maxJobs    = 5_000_000
	maxSize    = api.GiB
	maxLine    = 64 * api.KiB
	maxSeconds = 100 * 365 * 24 * 3600
)

// The fields that are read, numbered as the format does.
const (
	fieldNumber    = 1
	fieldSubmit    = 2
	fieldRuntime   = 4
	fieldAllocated = 5
	fieldRequested = 8
	fieldEstimate  = 9
	fieldUser      = 12
	fieldCount     = 18
)

const gzipMagic = "\x1f\x8b"

// Is reports whether a file is meant as a trace, by its name or else by its first bytes.
func Is(name string, start []byte) bool {
	return strings.HasSuffix(strings.TrimSuffix(strings.ToLower(name), ".gz"), ".swf") ||
		bytes.HasPrefix(start, []byte(gzipMagic)) || bytes.HasPrefix(bytes.TrimLeft(start, "\ufeff \t\r\n"), []byte(";"))
}

type reader struct {
	maxProcs, maxNodes int
	// fields is the least number on a line: that of the first, so that a line which was cut short is noticed.
	fields int
	jobs   []sim.TraceJob
	// widest is, for each of the jobs, the larger of its two sizes.
	widest  []int
	records int
}

// Read reads a trace, packed with gzip or not, which errors call file. It also returns the number of jobs that cleaning has dropped.
func Read(file string, r io.Reader) (trace *sim.Trace, dropped int, err error) {
	text, err := unpack(r)
	if err != nil {
		return nil, 0, fmt.Errorf("cannot read %s: %w", file, err)
	}
	lines, number := bufio.NewScanner(text), 1
	lines.Buffer(nil, int(maxLine))
	lines.Split(splitLines)
	var t reader
	for ; lines.Scan(); number++ {
		if err := t.line(lines.Text(), number); text.N == 0 {
			return nil, 0, fmt.Errorf("%s is larger than the limit, %s", file, maxSize)
		} else if err != nil {
			return nil, 0, fmt.Errorf("%s:%d: %w", file, number, cmp.Or(lines.Err(), err))
		}
	}
	trace = &sim.Trace{Source: file, CPUs: cmp.Or(t.maxProcs, t.maxNodes), Jobs: t.jobs[:0]}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return nil, 0, fmt.Errorf("%s:%d: the line is longer than the limit, %s", file, number, maxLine)
	case err != nil:
		return nil, 0, fmt.Errorf("%s:%d: %w", file, number, err)
	case t.records == 0:
		return nil, 0, fmt.Errorf("%s has no jobs", file)
	case trace.CPUs == 0:
		return nil, 0, fmt.Errorf(`%s does not say how many CPUs the machine has: add a line such as "; MaxProcs: 128"`, file)
	}
	for i, j := range t.jobs {
		if t.widest[i] <= trace.CPUs {
			trace.Jobs = append(trace.Jobs, j)
		}
	}
	slices.SortFunc(trace.Jobs, func(a, b sim.TraceJob) int {
		return cmp.Or(cmp.Compare(a.Submit, b.Submit), cmp.Compare(a.Number, b.Number), cmp.Compare(a.Line, b.Line))
	})
	return trace, t.records - len(trace.Jobs), nil
}

// unpack goes by the content, since a browser may unpack a download and keep its name.
func unpack(r io.Reader) (*io.LimitedReader, error) {
	buffered := bufio.NewReader(r)
	r = buffered
	if start, _ := buffered.Peek(len(gzipMagic)); string(start) == gzipMagic {
		var err error
		if r, err = gzip.NewReader(buffered); err != nil {
			return nil, err
		}
	}
	return &io.LimitedReader{R: transform.NewReader(r, unicode.BOMOverride(transform.Nop)), N: int64(maxSize) + 1}, nil
}

// splitLines ends a line at LF, CRLF or CR.
func splitLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	switch i := bytes.IndexAny(data, "\r\n"); {
	case i < 0 && atEOF && len(data) > 0:
		return len(data), data, nil
	case i < 0 || i == len(data)-1 && data[i] == '\r' && !atEOF:
		return 0, nil, nil
	case bytes.HasPrefix(data[i:], []byte("\r\n")):
		return i + 2, data[:i], nil
	default:
		return i + 1, data[:i], nil
	}
}

func (t *reader) line(text string, number int) error {
	record, comment, _ := strings.Cut(text, ";")
	fields := strings.Fields(record)
	if len(fields) == 0 {
		return t.header(comment)
	}
	if t.records++; t.records > maxJobs {
		return fmt.Errorf("the trace has more than the limit of %d jobs", maxJobs)
	}
	if t.fields = cmp.Or(t.fields, min(len(fields), fieldCount)); len(fields) < max(t.fields, fieldUser) {
		return fmt.Errorf("a job has %d fields with spaces between them, and this line has %d; a comment starts with ;", fieldCount, len(fields))
	}
	var err error
	field := func(i int, whole bool) float64 {
		n, syntax := strconv.ParseFloat(fields[i-1], 64)
		switch {
		case err != nil:
		case syntax != nil || math.IsNaN(n):
			err = fmt.Errorf("field %d is %.40q, which is not a number", i, fields[i-1])
		case math.Abs(n) > maxSeconds:
			err = fmt.Errorf("field %d is %.40s; the limit is %d", i, fields[i-1], maxSeconds)
		case whole && n != math.Trunc(n):
			err = fmt.Errorf("field %d is %.40s, which is not a whole number", i, fields[i-1])
		}
		return n
	}
	count := func(i int) int { return int(field(i, true)) }
	duration := func(i int) time.Duration { return time.Duration(math.Round(field(i, false)*1e3)) * time.Millisecond }
	j := sim.TraceJob{
		Line: number, Number: count(fieldNumber), Submit: duration(fieldSubmit), Runtime: duration(fieldRuntime),
		CPUs: count(fieldRequested), Limit: duration(fieldEstimate), User: count(fieldUser),
	}
	allocated := count(fieldAllocated)
	if j.Runtime = min(j.Runtime, j.Limit); j.CPUs <= 0 {
		j.CPUs = allocated
	}
	if err == nil && j.CPUs > 0 && j.Runtime > 0 && j.Submit >= 0 {
		t.jobs, t.widest = append(t.jobs, j), append(t.widest, max(j.CPUs, allocated))
	}
	return err
}

// header reads a comment that gives the machine's size, such as "MaxNodes: 338 (batch partition)".
func (t *reader) header(comment string) error {
	key, value, _ := strings.Cut(comment, ":")
	key, words := strings.Trim(key, "; \t"), strings.Fields(value)
	size := &t.maxProcs
	if strings.EqualFold(key, "MaxNodes") {
		size = &t.maxNodes
	} else if !strings.EqualFold(key, "MaxProcs") {
		return nil
	}
	if len(words) == 0 || words[0] == "-1" { // not known
		return nil
	}
	n, err := strconv.ParseFloat(words[0], 64)
	if err != nil || n != math.Trunc(n) || n < 1 || n > sim.MaxNodeCPUs {
		return fmt.Errorf("%s is %.40q; it must be a whole number from 1 to %d", key, words[0], sim.MaxNodeCPUs)
	}
	*size = int(n)
	return nil
}
