package sim_test

import (
	"compress/gzip"
	"encoding/csv"
	"flag"
	"fmt"
	"hash/fnv"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/sim"
)

var allUsage = flag.Bool("usage-all", false, "replay the usage series in halves, altered, and with a fixed headroom too")

const every = 5 * time.Minute

// A series has CPUs and memory. They are rounded for the replay but not for the score, where that would hide overruns.
type series struct {
	name    string
	samples [][2]float64
}

// heldOut splits the series by Google's job, since the tasks of one are alike. The default headroom was made without this half.
func (s series) heldOut() bool {
	h := fnv.New32a()
	h.Write([]byte(strings.Split(s.name, "_")[1]))
	return h.Sum32()>>8&1 == 1
}

func googleSeries(t *testing.T) (all []series) {
	f := openData(t, "usage", "google-2011.csv.gz")
	defer f.Close()
	text, err := gzip.NewReader(f)
	must(t, err)
	rows, err := csv.NewReader(text).ReadAll()
	must(t, err)
	for _, row := range rows[1:] {
		if len(all) == 0 || all[len(all)-1].name != row[0] {
			all = append(all, series{name: row[0]})
		}
		var sample [2]float64
		for k, unit := range []float64{float64(api.CPU / 100), float64(api.GiB)} {
			percent, err := strconv.ParseFloat(row[2+k], 64)
			must(t, err)
			sample[k] = percent * unit
		}
		all[len(all)-1].samples = append(all[len(all)-1].samples, sample)
	}
	return all
}

var resources = [2]string{"CPU", "memory"}

// A score has percentages, for each of the resources.
type score struct{ slack, overruns, changes [2]float64 }

// replaySeries runs each as a shared task, and scores what it books as a sample begins against that sample, from the 13th on.
func replaySeries(t *testing.T, name, settings string, all []series) (s score) {
	// The node is so large that no growth is held back.
	w := workload(t, fmt.Sprintf(`
		Node name: n, resources: {cpus: 8192}
		Queue name: default, resize: {interval: 5m, cpu: inc-dec, mem: inc-dec, %s}`, settings))
	for i, one := range all {
		u := &sim.Usage{Every: api.Duration(every)}
		for _, sample := range one.samples {
			u.CPUs, u.Mem = append(u.CPUs, sim.Demand(math.Round(sample[0]))), append(u.Mem, api.Size(math.Round(sample[1])))
		}
		w.Jobs = append(w.Jobs, &sim.Sourced[sim.Job]{Object: sim.Job{
			Job: api.Job{Name: fmt.Sprint("s", i), Resources: api.Resources{CPUs: api.CPU / 2, Mem: api.GiB}},
			Sim: sim.Future{Runtime: new(api.Duration(every) * api.Duration(len(one.samples))), Usage: u},
		}})
	}
	events := map[string][]sim.Event{}
	result, err := sim.Run(w, sim.Options{Event: func(e sim.Event) error {
		events[e.Job] = append(events[e.Job], e)
		return nil
	}})
	must(t, err)
	if result.Placements != len(all) || result.MaxWait > 0 {
		t.Fatalf("%d series had %d placements, and waited up to %vs", len(all), result.Placements, result.MaxWait)
	}
	scored := 0.0
	for i, one := range all {
		var booked [2]float64
		left := events[fmt.Sprint("s", i)]
		for at, used := range one.samples {
			before := booked
			for ; left[0].T <= float64(at)*every.Seconds(); left = left[1:] {
				booked = [2]float64{float64(left[0].Resources.CPUs), float64(left[0].Resources.Mem)}
			}
			if at < 12 {
				continue
			}
			scored++
			for k := range used {
				if s.slack[k] += max(booked[k]-used[k], 0) / booked[k]; used[k] > booked[k] {
					s.overruns[k]++
				}
				if booked[k] != before[k] {
					s.changes[k]++
				}
			}
		}
	}
	for k, resource := range resources {
		s.slack[k], s.overruns[k], s.changes[k] = 100*s.slack[k]/scored, 100*s.overruns[k]/scored, 100*s.changes[k]/scored
		t.Logf("%s, %d series: %s slack %.1f%%, overruns %.2f%%, changed in %.1f%% of intervals", name, len(all), resource, s.slack[k], s.overruns[k], s.changes[k])
	}
	return s
}

func TestUsageData(t *testing.T) {
	t.Parallel()
	if s := replaySeries(t, "all", "", googleSeries(t)); s.slack[0] > 20 || s.overruns[0] > 1 || s.slack[1] > 10 || s.overruns[1] > 0.35 {
		t.Error("want at most 20% slack and 1% overruns for CPUs, and 10% and 0.35% for memory")
	}
}

func TestUsageDataVaried(t *testing.T) {
	if !*allUsage {
		t.Skip("it only adds figures: ask for them with -usage-all")
	}
	all, random := googleSeries(t), rand.New(rand.NewPCG(1, 2))
	held := slices.DeleteFunc(slices.Clone(all), func(s series) bool { return !s.heldOut() })
	altered := func(alter func(samples [][2]float64, i int) [2]float64) (out []series) {
		for _, one := range held {
			other := series{name: one.name}
			for i := range one.samples {
				other.samples = append(other.samples, alter(one.samples, i))
			}
			out = append(out, other)
		}
		return out
	}
	for _, set := range []struct {
		name   string
		series []series
	}{
		{"all", all},
		{"first half", slices.DeleteFunc(slices.Clone(all), series.heldOut)},
		{"held out", held},
		{"backwards", altered(func(s [][2]float64, i int) [2]float64 { return s[len(s)-1-i] })},
		{"five times the size, with noise", altered(func(s [][2]float64, i int) [2]float64 {
			return [2]float64{s[i][0] * (4.75 + random.Float64()/2), s[i][1] * (4.75 + random.Float64()/2)}
		})},
	} {
		adaptive, fixed := replaySeries(t, set.name, "", set.series), replaySeries(t, set.name+" at 10%", "headroom: 10%", set.series)
		for k, resource := range resources {
			if adaptive.slack[k] > fixed.slack[k] && adaptive.overruns[k] > fixed.overruns[k] {
				t.Errorf("%s: for %s a fixed headroom has both less slack and fewer overruns than the default", set.name, resource)
			}
		}
	}
	replaySeries(t, "all at 0%", "headroom: 0%", all)
}
