package slurm

import (
	"cmp"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
)

func invalidValue(long string) error { return badValuef("Invalid --%s specification", long) }

func wholeNumber(text string) (int, bool) {
	n, err := strconv.ParseUint(text, 10, 31)
	return int(n), err == nil
}

// readSpan reads N, or FIRST-LAST where those do not fall.
func readSpan(text string) (span, bool) {
	from, to, isRange := strings.Cut(text, "-")
	if !isRange {
		to = from
	}
	first, okFirst := wholeNumber(from)
	last, okLast := wholeNumber(to)
	return span{first, last}, okFirst && okLast && first <= last
}

// maxCount bounds tasks, CPUs and GPUs, so that no product of them overflows.
const maxCount = 1 << 20

func setRelative(r *request, long, value string) error {
	var ok bool
	if r.relative, ok = wholeNumber(value); !ok {
		return rejectf("Invalid numeric value %q for --%s.", value, long)
	}
	return nil
}

func setNodes(r *request, _, value string) error {
	nodes, ok := readSpan(value)
	if r.minNodes, r.maxNodes = nodes.first, nodes.last; !ok || r.minNodes == 0 {
		return badValuef("%q is not a valid node count", value)
	} else if r.minNodes > limit.GangTasks {
		return rejectf("--nodes is %d; the limit is %d", r.minNodes, limit.GangTasks)
	}
	return nil
}

// setHosts takes a host list, or a file of them: no name of a node has a slash.
func setHosts(r *request, long, value string) error {
	isFile := long == "nodefile" || strings.Contains(value, "/")
	if isFile {
		text, err := readTextFile(value)
		if err != nil {
			return rejectf("--%s: %v", long, err)
		}
		var lines []string
		for line := range strings.Lines(text) {
			line, _, _ = strings.Cut(line, "#")
			lines = append(lines, line)
		}
		value = strings.Join(lines, ",")
	}
	hosts, err := expandHosts(value)
	if err != nil {
		return rejectf("--%s: %v", long, err)
	} else if isFile && len(hosts) == 0 && long != "exclude" {
		return rejectf("--%s: the file names no node", long)
	}
	if hosts = slices.Compact(slices.SortedFunc(slices.Values(hosts), compareHosts)); long == "exclude" {
		r.excluded, r.Exclude = hosts, compressHosts(hosts)
	} else {
		r.named, r.NodeList = hosts, compressHosts(hosts)
	}
	return nil
}

func setArray(r *request, _, value string) (err error) {
	list, throttle, throttled := strings.Cut(strings.NewReplacer("[", "", "]", "").Replace(value), "%")
	limit, ok := wholeNumber(throttle)
	r.array, err = parseIndexes(list)
	if r.array.Limit = limit; err != nil {
		why := ""
		if strings.Contains(err.Error(), "limit") || strings.Contains(err.Error(), "overlap") { // Slurm would have taken it
			why = err.Error()
		}
		return unplaceable{why, "Invalid job array specification"}
	} else if throttled && !ok {
		return unplaceable{"", "Invalid job array specification"}
	}
	return nil
}

// scaled reads digits that may be followed by K, M, G or T and then B. unit is that of a bare number.
func scaled(text string, unit int64) (int64, bool) {
	digits := strings.TrimRight(text, "kKmMgGtTbB")
	if suffix := strings.ToUpper(text[len(digits):]); suffix != "" {
		power := slices.Index([]string{"K", "M", "G", "T"}, strings.TrimSuffix(suffix, "B"))
		if unit = 1 << (10 * (power + 1)); power < 0 {
			return 0, false
		}
	}
	n, err := strconv.ParseUint(digits, 10, 62)
	return int64(n) * unit, err == nil && int64(n) <= limit.Count/unit
}

func megabytes(long, value string) (api.Size, error) {
	n, ok := scaled(value, int64(api.MiB))
	if !ok {
		return 0, invalidValue(long)
	}
	return (api.Size(n) + api.MiB - 1) / api.MiB * api.MiB, nil
}

func setMem(r *request, long, value string) (err error) {
	r.mem.option = long
	r.mem.size, err = megabytes(long, value)
	return err
}

func setTmp(r *request, long, value string) (err error) {
	r.scratch, err = megabytes(long, value)
	return err
}

func setNice(r *request, _, value string) error {
	n, err := strconv.ParseInt(cmp.Or(value, "100"), 10, 32)
	if err != nil {
		return badValuef("Invalid --nice value")
	}
	r.Nice = int(n)
	return nil
}

func setPriority(r *request, long, value string) error {
	n, err := strconv.ParseUint(value, 10, 32)
	if strings.EqualFold(value, "top") {
		n = limit.Priority
	} else if err != nil {
		return invalidValue(long)
	}
	r.priority = int(n)
	return nil
}

func setOpenMode(r *request, long, value string) error {
	mode := strings.ToLower(value) // Slurm reads only the first letter
	if r.appends = strings.HasPrefix(mode, "a"); !r.appends && !strings.HasPrefix(mode, "t") {
		return invalidValue(long)
	}
	return nil
}

// setExclusive takes the whole node for user, mcs and topo too, which keeps others off it at least as well.
func setExclusive(r *request, long, value string) error {
	if !slices.Contains([]string{"", "1", "yes", "exclusive", "user", "mcs", "topo", "oversubscribe"}, strings.ToLower(value)) {
		return invalidValue(long)
	}
	r.exclusive = !strings.EqualFold(value, "oversubscribe")
	return nil
}

func setPropagate(r *request, long, value string) error {
	value = strings.ToUpper(value)
	if r.noLimits = value == "NONE"; !slices.Contains([]string{"NONE", "STACK", "CORE", "STACK,CORE", "CORE,STACK"}, value) {
		r.warnf("--%s passes on only the limits STACK and CORE", long)
	}
	return nil
}

// readSmallFile reads a file that an option names, or the descriptor that a number does.
func readSmallFile(name string) ([]byte, error) {
	if _, isNumber := wholeNumber(name); isNumber {
		name = "/dev/fd/" + name
	}
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, limit.Command+1))
	if len(data) > limit.Command {
		return nil, rejectf("%s is larger than the limit, %s", name, api.Size(limit.Command))
	}
	return data, err
}

func setRequeue(r *request, long, _ string) error {
	r.requeue = long == "requeue"
	r.NoRequeue = !r.requeue
	return nil
}

func setClusters(_ *request, _, value string) error { return checkClusters(value) }

func checkClusters(list string) error {
	if !allowsAny([]string{clusterName, "all", "-1"}, strings.Split(list, ",")) {
		return rejectf("No cluster '%s' known by database: this one is called %s", list, clusterName)
	}
	return nil
}

func setKillOnInvalidDep(r *request, long, value string) error {
	if strings.EqualFold(value, "no") {
		r.warnf("--%s=no is ignored: a job whose dependency can never hold is cancelled", long)
	} else if !strings.EqualFold(value, "yes") {
		return invalidValue(long)
	}
	return nil
}

func setSignal(r *request, long, value string) (err error) {
	value, before, hasTime := strings.Cut(value, "@")
	flags, name, hasFlags := strings.Cut(value, ":")
	if !hasFlags {
		flags, name = "", value
	}
	seconds, ok := 60, true
	if hasTime {
		seconds, ok = wholeNumber(before)
	}
	flags = strings.ToUpper(flags)
	r.warn = &api.Warn{Before: api.Duration(max(seconds, 1)) * api.Duration(time.Second), Execs: !strings.Contains(flags, "B")}
	if r.warn.Signal, err = api.ParseSignal(name); err != nil || !ok || strings.Trim(flags, "BR") != "" {
		return invalidValue(long)
	}
	return nil
}
