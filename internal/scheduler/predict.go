package scheduler

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

const (
	// unknownRun stands in for the limit of a job that has none.
	unknownRun = time.Hour
	// Runs shorter than shortestRun are all alike to those who wait.
	shortestRun = 10 * time.Second
	// A run counts fading times as much as the next, and alike times more for having the job's limit, and again for its CPUs.
	fading = 0.7
	alike  = 8
)

// predict guesses a run time as a weighted mean of its user's earlier ones and of
// its limit. The mean is geometric, so that one long run does not drown many short ones.
func predict(past []state.PastRun, limit time.Duration, cpus api.CPUs) time.Duration {
	logOf := func(d time.Duration) float64 { return math.Log(max(min(d, cmp.Or(limit, d)), shortestRun).Seconds()) }
	sum, weights, recency := logOf(cmp.Or(limit, unknownRun)), 1.0, 1.0
	for _, run := range slices.Backward(past) {
		weight := recency
		if run.Limit == limit {
			weight *= alike
		}
		if run.CPUs == cpus {
			weight *= alike
		}
		sum, weights, recency = sum+weight*logOf(run.Ran), weights+weight, recency*fading
	}
	return time.Duration(math.Round(math.Exp(sum/weights))) * time.Second
}
