package api

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/internal/limit"
)

const (
	maxName = 200
	maxPath = 4095
	// minCPUs is the least quota that the kernel enforces in its usual period.
	minCPUs = CPU / 100
	// maxMem is beyond any pool, and leaves room to add amounts up.
	maxMem = 1 << 17 * TiB
)

// Validate checks what can be checked without a pool.
func (j *Job) Validate() error {
	return cmp.Or(
		checkKind(j.Kind, KindJob),
		checkLine("name", j.Name),
		checkLine("queue", j.Queue),
		checkLine("user", j.User),
		j.Labels.Validate(),
		j.Annotations.validate(),
		j.validateProgram(),
		j.validateIsolation(),
		j.Warn.validate(),
		j.validatePaths(),
		j.Resources.validate(),
		j.validateOrder(),
		j.validateRetries(),
		j.validateGang(),
		j.validateEviction(),
		j.validatePlacement(),
		j.Notify.validate("a job", Failed, Succeeded),
	)
}

func checkKind(got, want string) error {
	if got != "" && !strings.EqualFold(got, want) {
		return fmt.Errorf("kind is %s where %s is expected", quote(got), want)
	}
	return nil
}

// checkChoice accepts one of some words, or none.
func checkChoice[T ~string](field string, word T, choices ...T) error {
	if word != "" && !slices.Contains(choices, word) {
		return fmt.Errorf("%s is %s; it must be one of %v", field, quote(string(word)), slices.Clone(choices)) // so that choices stays on the stack
	}
	return nil
}

func (j *Job) validateEviction() error {
	if j.Class == ClassCritical && j.Preemptible != nil && *j.Preemptible {
		return errors.New("a critical job is never evicted, so it cannot be preemptible")
	}
	return cmp.Or(
		checkChoice("onEvict", j.OnEvict, EvictRequeue, EvictFail),
		checkChoice("class", j.Class, ClassBatch, ClassLatency, ClassScavenger, ClassCritical),
		checkLine("reservation", j.Reservation),
	)
}

func (j *Job) validateProgram() error {
	switch {
	case len(j.Command) > 0 && j.Script != "":
		return errors.New("a job has a command or a script, not both")
	case len(j.Command) == 0 && strings.TrimSpace(j.Script) == "" && (j.Script != "" || j.Image == "" && !j.rolesHavePrograms()):
		return errors.New("a job needs a command, an image, or a script that is not empty")
	case j.Script == "" && len(j.Args) > 0 && (j.Image == "" || len(j.Command) > 0):
		return errors.New("args go with a script, or with the entry point of an image; put a command's arguments in command")
	}
	if err := checkText("the script", j.Script, limit.Script); err != nil {
		return err
	}
	used, err := checkEnv(j.Env, 0)
	for _, name := range sortedKeys(j.EnvCopy) {
		if other := j.EnvCopy[name]; err == nil && (!isVariable(name) || !isVariable(other) || strings.HasPrefix(name, "MUSTER_")) {
			err = fmt.Errorf("envCopy: %s and %s must be names of variables, and the first none of the pool's", quote(name), quote(other))
		}
	}
	if err == nil && len(j.EnvCopy) > limit.Listed {
		err = fmt.Errorf("envCopy has %d entries; the limit is %d", len(j.EnvCopy), limit.Listed)
	}
	return cmp.Or(err, checkCommand("wrapper", j.Wrapper, used),
		checkCommand("command", j.Command, used+wordsSize(j.Wrapper)), checkArguments("args", j.Args, used+wordsSize(j.Wrapper)))
}

func isVariable(name string) bool {
	return name != "" && !strings.Contains(name, "=") && checkLine("", name) == nil
}

// checkEnv adds the size of some variables to what is used already.
func checkEnv(env map[string]string, used int) (int, error) {
	for _, key := range sortedKeys(env) {
		if key == "" || strings.Contains(key, "=") {
			return 0, fmt.Errorf("env: %s is not the name of a variable", quote(key))
		}
		entry := key + "=" + env[key]
		if err := checkText("", entry, limit.Argument); err != nil {
			return 0, fmt.Errorf("env %s%w", quote(key), err)
		}
		used += len(entry) + 1
	}
	return used, nil
}

func wordsSize(words []string) (size int) {
	for _, word := range words {
		size += len(word) + 1
	}
	return size
}

func checkCommand(field string, command []string, used int) error {
	if len(command) > 0 && command[0] == "" {
		return fmt.Errorf("%s starts with an empty word where the program's name belongs", field)
	}
	return checkArguments(field, command, used)
}

func checkArguments(field string, words []string, used int) error {
	for i, word := range words {
		if err := checkText("", word, limit.Argument); err != nil {
			return fmt.Errorf("word %d of %s%w", i+1, field, err)
		}
		used += len(word) + 1
	}
	if used > limit.Command {
		return fmt.Errorf("%s and environment are %d bytes together; the limit is %s", field, used, Size(limit.Command))
	}
	return nil
}

var outputPattern = lazyRegexp(`^(?:[^%]|%[jatxuN%])*$`)

func (j *Job) validatePaths() error {
	if err := cmp.Or(
		checkChdir(j.Chdir),
		checkText("output", j.Output, maxPath),
		checkText("envFile", j.EnvFile, maxPath),
	); err != nil {
		return err
	}
	if strings.Contains(j.Output, "%") && !outputPattern().MatchString(j.Output) {
		return fmt.Errorf("output %s has an unknown pattern: use %%j (job), %%a (index), %%t (attempt), %%x (name), %%u (user), %%N (node) or %%%%", quote(j.Output))
	}
	if _, err := strconv.ParseUint(cmp.Or(j.Umask, "0"), 8, 9); err != nil {
		return fmt.Errorf("umask %s must be octal, from 0000 to 0777", quote(j.Umask))
	}
	return nil
}

func checkChdir(dir string) error {
	if dir != "" && dir != ScratchDir && !path.IsAbs(dir) {
		return fmt.Errorf("chdir %s must be an absolute path, or %s", quote(dir), ScratchDir)
	}
	return checkText("chdir", dir, maxPath)
}

func checkYear(field string, t time.Time) error {
	if !t.IsZero() && (t.Year() < 1971 || t.Year() > 2200) {
		return fmt.Errorf("%s is in the year %d; it must be from 1971 to 2200", field, t.Year())
	}
	return nil
}

func (j *Job) validateOrder() error {
	switch {
	case j.Priority < -limit.Priority || j.Priority > limit.Priority:
		return fmt.Errorf("priority %d is outside %d to %d", j.Priority, -limit.Priority, limit.Priority)
	case j.Time < 0:
		return errors.New("time must not be negative")
	case checkYear("begin", j.Begin) != nil:
		return checkYear("begin", j.Begin)
	case j.Array.Limit < 0 || j.Array.Limit > limit.Index || j.Array.Limit > 0 && j.Array.IsZero():
		return fmt.Errorf("only an array has a limit of tasks at once, and it is from 1 to %d", limit.Index)
	case len(j.After) > limit.After:
		return fmt.Errorf("after lists %d jobs; the limit is %d", len(j.After), limit.After)
	}
	for _, a := range j.After {
		if a.Job == (JobRef{}) {
			return errors.New("after: each entry needs a job, by an id from 1 up")
		}
		if a.Task != nil && (*a.Task < 0 || *a.Task > limit.Index || a.When == AfterStart || a.When == AfterEach) {
			return fmt.Errorf("after %s: task is an index from 0 to %d, and goes with success, failure or any", a.Job, limit.Index)
		}
		switch a.When {
		case "", AfterSuccess, AfterFailure, AfterAny, AfterStart:
		case AfterEach:
			if j.Array.IsZero() {
				return fmt.Errorf("after %s: each goes index by index, so this job must be an array", a.Job)
			}
		default:
			return fmt.Errorf("after %s: when is %s; it must be success, failure, any, start or each", a.Job, quote(string(a.When)))
		}
	}
	return nil
}

func (j *Job) validateRetries() error {
	const maxGrowth = 100
	switch {
	case j.Retries < 0 || j.Retries > limit.Retries:
		return fmt.Errorf("retries is %d; it must be from 0 to %d", j.Retries, limit.Retries)
	case j.RetryDelay != nil && *j.RetryDelay < 0:
		return errors.New("retryDelay must not be negative")
	case j.OOMGrowth != 0 && (math.IsNaN(j.OOMGrowth) || j.OOMGrowth < 1 || j.OOMGrowth > maxGrowth):
		return fmt.Errorf("oomGrowth is %v; it multiplies mem, so it must be from 1 to %d", j.OOMGrowth, maxGrowth)
	case j.OOMGrowth != 0 && j.Resources.Mem == 0:
		return errors.New("oomGrowth multiplies mem, so the job must name mem")
	case j.Retries == 0 && (len(j.RetryOn) > 0 || j.RetryDelay != nil || j.OOMGrowth != 0):
		return errors.New("retryOn, retryDelay and oomGrowth apply to retries, so retries must be at least 1")
	case j.OOMGrowth != 0 && len(j.RetryOn) > 0 && !slices.Contains(j.RetryOn, Failure(ReasonOOM)):
		return errors.New("oomGrowth applies to a retry after oom, so retryOn must list oom")
	case len(j.RetryOn) > math.MaxUint8+len(retryReasons):
		return errors.New("retryOn lists more entries than there are kinds of failure")
	}
	for _, f := range j.RetryOn {
		code, err := strconv.ParseUint(string(f), 10, 8)
		if (err != nil || code == 0) && !slices.Contains(retryReasons, Reason(f)) {
			return fmt.Errorf("retryOn: %s is neither an exit code from 1 to 255 nor one of %v", quote(string(f)), retryReasons)
		}
	}
	return nil
}

var retryReasons = []Reason{ReasonExit, ReasonSignal, ReasonOOM, ReasonTimeout, ReasonLost, ReasonStartFailed}

func (n *Notify) validate(of string, states ...State) error {
	if n == nil {
		return nil
	}
	if len(n.Command) == 0 {
		return errors.New("notify needs a command")
	}
	for _, when := range n.When {
		if !slices.Contains(states, when) {
			return fmt.Errorf("notify: when is %s; %s can tell of %v", quote(string(when)), of, states)
		}
	}
	return checkCommand("notify's command", n.Command, 0)
}
