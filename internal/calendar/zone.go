package calendar

import (
	"archive/zip"
	_ "embed" // for the zones
	"fmt"
	"io"
	"math"
	"sort"
	"strings"
	"sync"
	"time"
)

// zoneinfo is the IANA database, which is in the public domain, as Go builds it. Package time/tzdata has the same
// data, but yields to the host's, and all voters must agree on what is planned.
//
//go:generate cp $GOROOT/lib/time/zoneinfo.zip .
//go:embed zoneinfo.zip
var zoneinfo string

// Inside the package an instant is Unix seconds, and a wall time is what a zone's clocks show, counted likewise.
const (
	minute = 60
	hour   = 60 * minute
	day    = 24 * hour

	// Nothing is planned before 1970 or after 2200.
	dawn = 0
	dusk = 84371*day - 1
)

// interval is the instants from first to last, both included.
type interval struct{ first, last int64 }

var (
	always = interval{dawn, dusk}
	never  = interval{dusk, dawn}
)

func (v interval) empty() bool { return v.first > v.last }

func (v interval) has(u int64) bool { return v.first <= u && u <= v.last }

func (v interval) within(w interval) interval {
	return interval{max(v.first, w.first), min(v.last, w.last)}
}

// floor rounds down to a multiple of unit.
func floor(n, unit int64) int64 { return n - (n%unit+unit)%unit }

type zone struct {
	location *time.Location
	// stretches cover all time, in order.
	stretches []stretch
}

// stretch is the time between two changes of the clocks.
type stretch struct {
	interval
	offset int64
}

// zones has a loader for each name, in lower case.
var zones = sync.OnceValues(func() (map[string]func() (*zone, error), error) {
	archive, err := zip.NewReader(strings.NewReader(zoneinfo), int64(len(zoneinfo)))
	if err != nil {
		return nil, err
	}
	loaders := make(map[string]func() (*zone, error), len(archive.File))
	for _, f := range archive.File {
		loaders[strings.ToLower(f.Name)] = sync.OnceValues(func() (*zone, error) { return loadZone(f) })
	}
	return loaders, nil
})

var utc = &zone{time.UTC, []stretch{{interval{math.MinInt64, math.MaxInt64}, 0}}}

// Zone finds a zone by name, in any letter case; "" is UTC. It never asks the host.
func Zone(name string) (*time.Location, error) {
	z, err := findZone(name)
	if err != nil {
		return nil, err
	}
	return z.location, nil
}

func findZone(name string) (*zone, error) {
	key := strings.ToLower(strings.TrimSpace(name))
	if key == "" || key == "utc" {
		return utc, nil
	}
	loaders, err := zones()
	if err != nil {
		return nil, err
	}
	if load := loaders[key]; load != nil {
		return load()
	}
	return nil, fmt.Errorf("the time zone %.100q is unknown: give a name of the IANA database, such as Europe/Paris or UTC", name)
}

func loadZone(f *zip.File) (*zone, error) {
	r, err := f.Open()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	data, err := io.ReadAll(r)
	if err != nil {
		return nil, err
	}
	location, err := time.LoadLocationFromTZData(f.Name, data)
	if err != nil {
		return nil, err
	}
	z := &zone{location: location}
	for u := int64(dawn - 7*day); u < dusk+7*day; {
		t := time.Unix(u, 0).In(location)
		_, offset := t.Zone()
		if n := len(z.stretches); n == 0 {
			z.stretches = []stretch{{interval{math.MinInt64, math.MaxInt64}, int64(offset)}}
		} else if z.stretches[n-1].offset != int64(offset) {
			z.stretches[n-1].last = u - 1
			z.stretches = append(z.stretches, stretch{interval{u, math.MaxInt64}, int64(offset)})
		}
		switch _, end := t.ZoneBounds(); {
		case end.IsZero():
			return z, nil
		case end.After(t):
			u = end.Unix()
		default: // package time ends a leap year a day early
			u += day
		}
	}
	return z, nil
}

// index finds the stretch of an instant.
func (z *zone) index(u int64) int {
	return sort.Search(len(z.stretches)-1, func(i int) bool { return z.stretches[i].last >= u })
}

// reached is the latest wall time that the clocks have shown by an instant. It stands still while they repeat themselves.
func (z *zone) reached(u int64) int64 {
	i := z.index(u)
	wall := u + z.stretches[i].offset
	if i > 0 {
		wall = max(wall, z.stretches[i-1].last+z.stretches[i-1].offset)
	}
	return wall
}

// reaches is the first instant at which the clocks show a wall time, or have passed it.
func (z *zone) reaches(wall int64) int64 {
	for i := z.index(wall - day); ; i++ {
		if s := z.stretches[i]; wall-s.offset <= s.last {
			return max(wall-s.offset, s.first)
		}
	}
}

// day is the day of an instant, however long.
func (z *zone) day(u int64) interval {
	midnight := floor(z.reached(u), day)
	return interval{z.reaches(midnight), z.reaches(midnight+day) - 1}
}

// hour is the hour of an instant. A change of the clocks begins a new one, so a repeated hour is two.
func (z *zone) hour(u int64) interval {
	s := z.stretches[z.index(u)]
	first := floor(u+s.offset, hour) - s.offset
	return interval{first, first + hour - 1}.within(s.interval)
}

// Date is the instant at which a zone's clocks show the date and time that wall shows in UTC. As in a daily schedule,
// a time that they repeat is the first, and one that they skip is the instant after it.
func Date(wall time.Time, zoneName string) (time.Time, error) {
	z, err := findZone(zoneName)
	if err != nil {
		return time.Time{}, err
	}
	return time.Unix(z.reaches(wall.Unix()), int64(wall.Nanosecond())).In(z.location), nil
}
