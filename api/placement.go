package api

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/muster/muster/internal/limit"
)

// RoleLabel with the value BurstRole marks a node that takes only work which says burst: true.
const (
	RoleLabel = "role"
	BurstRole = "burst"
)

// ScratchDir stands, as a job's Chdir, for each task's scratch folder.
const ScratchDir = "@scratch"

// Preference adds Weight × 100 to the score of the nodes that match. A negative weight steers away from them.
type Preference struct {
	Selector Selector `json:"selector"`
	// Weight is 1 if zero.
	Weight int `json:"weight,omitempty"`
}

// Spread caps a job's tasks for each value of the node label Key. Nodes without that label take none.
type Spread struct {
	Key string `json:"key"`
	Max Cap    `json:"max"`
}

// Cap is a number of tasks, as in 2, or a share of them, as in "50%".
type Cap struct {
	N       int
	Percent bool
}

// ParseCap reads a [Cap].
func ParseCap(s string) (Cap, error) {
	digits, percent := strings.CutSuffix(strings.TrimSpace(s), "%")
	n, err := strconv.ParseUint(strings.TrimSpace(digits), 10, 31)
	if err != nil || n == 0 || percent && n > 100 {
		return Cap{}, fmt.Errorf("%s is neither a number of tasks from 1 up nor a share from 1%% to 100%%", quote(s))
	}
	return Cap{int(n), percent}, nil
}

// Of is the cap for a job of so many tasks. A share is rounded up.
func (c Cap) Of(tasks int) int {
	if c.Percent {
		return max(1, (tasks*c.N+99)/100)
	}
	return c.N
}

func (c Cap) String() string {
	if c.Percent {
		return strconv.Itoa(c.N) + "%"
	}
	return strconv.Itoa(c.N)
}

// MarshalText writes what [Cap.String] does.
func (c Cap) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText reads what [ParseCap] does.
func (c *Cap) UnmarshalText(text []byte) (err error) {
	*c, err = ParseCap(string(text))
	return err
}

// MarshalJSON writes a count as a number and a share as a string.
func (c Cap) MarshalJSON() ([]byte, error) { return marshalScalar(c.String()) }

// UnmarshalJSON reads a JSON number or string.
func (c *Cap) UnmarshalJSON(data []byte) error { return unmarshalScalar(data, c) }

// Affinity names the running tasks of the jobs whose labels match, and the node label within whose
// values a task must be near one of them, or apart from all.
type Affinity struct {
	Selector Selector `json:"selector"`
	// Key is [NameLabel] if empty: the same node.
	Key string `json:"key,omitempty"`
}

// NUMAPolicy says how narrow the set of NUMA nodes must be from which a task's CPUs, memory and GPUs come.
type NUMAPolicy string

// The policies, from the least strict. The stricter of a job's and its node's holds.
const (
	NUMANone       NUMAPolicy = "none"
	NUMABestEffort NUMAPolicy = "best-effort"      // the narrowest set that is free
	NUMARestricted NUMAPolicy = "restricted"       // as few as would have the CPUs on an idle node
	NUMASingleNode NUMAPolicy = "single-numa-node" // one
)

// Validate accepts a policy, or none.
func (p NUMAPolicy) Validate() error {
	return checkChoice("numa", p, NUMANone, NUMABestEffort, NUMARestricted, NUMASingleNode)
}

// Placement is how the pool chooses among nodes that are otherwise equal.
type Placement string

// The ways to place.
const (
	PlacePack    Placement = "pack"    // where the fewest fragments are left
	PlaceBalance Placement = "balance" // on the least loaded node
)

// Choice is the scores that chose a task's node. The highest Tier wins, and then the highest Total.
type Choice struct {
	// Balancer ranked the nodes, for a service's replica.
	Balancer string `json:"balancer,omitempty"`
	Tier     int    `json:"tier"`
	// Total is the sum of Prefer, NUMA and Fit. Fit is the score of Placement, from 0 to 100.
	Total     float64   `json:"total"`
	Prefer    float64   `json:"prefer"`
	NUMA      float64   `json:"numa"`
	Placement Placement `json:"placement"`
	Fit       float64   `json:"fit"`
	// Compared is the number of nodes with room that were scored, and RunnerUp the second of them.
	Compared int       `json:"compared"`
	RunnerUp *RunnerUp `json:"runnerUp,omitempty"`
}

// RunnerUp is the node that came second.
type RunnerUp struct {
	Node  string  `json:"node"`
	Tier  int     `json:"tier"`
	Total float64 `json:"total"`
}

// RuledOut is the number of nodes from which one rule keeps a task. Each node counts for the first rule that it fails.
type RuledOut struct {
	// Rule is submit-only, user, require, label, burst, size, state, resources, counted, gpus, numa, spread, near or apart.
	Rule  string `json:"rule"`
	Nodes int    `json:"nodes"`
}

func checkKey(field, key string) error {
	if len(key) > maxLabel || !validKey().MatchString(key) {
		return fmt.Errorf("%s: key %s must name a label of nodes, such as node, rack or zone", field, quote(key))
	}
	return nil
}

func checkPreferences(prefer []Preference) error {
	if len(prefer) > limit.Rules {
		return fmt.Errorf("prefer has %d entries; the limit is %d", len(prefer), limit.Rules)
	}
	for _, p := range prefer {
		if p.Selector.IsZero() {
			return errors.New("prefer: each entry needs a selector")
		} else if p.Weight < -limit.Weight || p.Weight > limit.Weight {
			return fmt.Errorf("prefer %s: weight %d is outside %d to %d", p.Selector, p.Weight, -limit.Weight, limit.Weight)
		}
	}
	return nil
}

func checkAffinities(field string, terms []Affinity) error {
	for _, a := range terms {
		if a.Selector.IsZero() {
			return fmt.Errorf("%s: each entry needs a selector, for the labels of jobs", field)
		} else if err := checkKey(field, cmp.Or(a.Key, NameLabel)); err != nil {
			return err
		}
	}
	return nil
}

func (j *Job) validatePlacement() error {
	if n := max(len(j.Spread), len(j.Near), len(j.Apart)); n > limit.Rules {
		return fmt.Errorf("spread, near or apart has %d entries; the limit is %d", n, limit.Rules)
	}
	for _, s := range j.Spread {
		if err := checkKey("spread", s.Key); err != nil {
			return err
		} else if _, err := ParseCap(s.Max.String()); err != nil {
			return fmt.Errorf("spread %s: max %w", s.Key, err)
		}
	}
	if j.Exclusive && (j.Class == ClassScavenger || j.Nodes > 0 && j.Nodes < j.TaskCount()) {
		return errors.New("exclusive gives each task a node of its own, so the job is no scavenger, and has as many nodes as tasks")
	}
	fraction, booked := j.Resources.CPUs%CPU != 0, false
	for _, r := range append([]Role{{Resources: j.Resources}}, j.Roles...) {
		fraction = fraction || r.Resources.CPUs%CPU != 0
		booked = booked || r.Resources.GPUs > 0 || r.Resources.onlyDivided() != nil
	}
	switch policy := cmp.Or(j.NUMA, NUMANone); {
	case policy != NUMANone && (fraction || j.Class == ClassScavenger):
		return fmt.Errorf("numa: %s needs CPUs of the task's own, which neither a fraction nor a scavenger has", quote(string(policy)))
	case j.Class != ClassScavenger:
	case booked || j.Reservation != "" || j.IsGang():
		return errors.New("a scavenger books nothing, so it has no gpus, scratch, counted resources or reservation, and is no gang")
	case j.Preemptible != nil && !*j.Preemptible:
		return errors.New("a scavenger is evicted whenever its node's other tasks need the room, so it cannot have preemptible: false")
	}
	return cmp.Or(j.NUMA.Validate(), checkPreferences(j.Prefer), checkAffinities("near", j.Near), checkAffinities("apart", j.Apart))
}
