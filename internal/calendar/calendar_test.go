package calendar

import (
	"iter"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/api"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func at(t testing.TB, text string) time.Time {
	t.Helper()
	parsed, err := time.Parse(time.RFC3339, text)
	must(t, err)
	return parsed
}

func schedule(t testing.TB, line, zone string) *Schedule {
	t.Helper()
	s, err := New(api.Schedule{Cron: line, TimeZone: zone})
	must(t, err)
	return s
}

func list(times iter.Seq[time.Time], layout string) string {
	var words []string
	for t := range times {
		words = append(words, t.Format(layout))
	}
	return strings.Join(words, ", ")
}

func TestWorkedCases(t *testing.T) {
	same, previous, recent := api.Dependency{}, api.Dependency{Cycle: api.CyclePrevious}, api.Dependency{Recent: true}
	for _, c := range []struct {
		a       string
		d       api.Dependency
		b, t, w string
	}{
		{"*/10 * * * *", same, "*/10 * * * *", "02:10", "02:10"},
		{"*/15 * * * *", same, "*/10 * * * *", "02:15", "02:10"},
		{"*/15 * * * *", same, "*/10 * * * *", "02:30", "02:20, 02:30"},
		{"20 * * * *", same, "*/15 * * * *", "03:20", "02:30, 02:45, 03:00, 03:15"},
		{"0 * * * *", recent, "*/15 * * * *", "03:00", "02:45"},
		{"0 * * * *", recent, "*/15 * * * *", "00:00", "Mon 23:45"},
		{"20 * * * *", recent, "*/15 * * * *", "03:20", "03:15"},
		{"5 * * * *", same, "12 * * * *", "03:05", "03:12"},
		{"5 * * * *", previous, "12 * * * *", "03:05", "02:12"},
		{"0 2,5,15 * * *", same, "0 3,4,12,20 * * *", "02:00", "03:00"},
		{"0 2,5,15 * * *", same, "0 3,4,12,20 * * *", "05:00", "03:00, 04:00"},
		{"0 2,5,15 * * *", same, "0 3,4,12,20 * * *", "15:00", "12:00"},
		{"0 2,5 * * *", same, "0 3,9 * * *", "02:00", "03:00"},
		{"0 2,5 * * *", same, "0 3,9 * * *", "05:00", "09:00"},
		{"0 17 * * *", same, "0 */5 * * *", "17:00", "00:00, 05:00, 10:00, 15:00, 20:00"},
		{"0 17 * * *", recent, "0 */5 * * *", "17:00", "15:00"},
		{"0 2 * * *", same, "0 3 * * *", "02:00", "03:00"},
		{"0 5 * * *", same, "0 3 * * *", "05:00", "03:00"},
	} {
		for zone, offset := range map[string]string{"": "Z", "Asia/Kolkata": "+05:30", "America/Los_Angeles": "-08:00"} {
			a, b, tuesday := schedule(t, c.a, zone), schedule(t, c.b, zone), at(t, "2027-01-05T"+c.t+":00"+offset)
			equal(t, c.a+" fires at "+c.t, a.Has(tuesday), true)
			equal(t, c.a+" on "+c.b+" at "+c.t+offset, strings.ReplaceAll(list(b.In(a.Select(tuesday, c.d, b)), "Mon 15:04"), "Tue ", ""), c.w)
		}
	}
}

func TestClockChanges(t *testing.T) {
	for _, c := range []struct{ line, zone, day, want string }{
		// One instance on each day, though the first has no 2:30 and the second has 1:30 twice.
		{"30 2 * * *", "America/New_York", "2027-03-14", "03:00-0400"},
		{"30 1 * * *", "America/New_York", "2027-11-07", "01:30-0400"},
		{"30 1,2 * * *", "America/New_York", "2027-03-14", "01:30-0500, 03:00-0400"},
		{"30 1,2 * * *", "America/New_York", "2027-11-07", "01:30-0400, 02:30-0500"},
		{"0 2,3 * * *", "America/New_York", "2027-03-14", "03:00-0400"},
		{"30 1-2 * * *", "America/New_York", "2027-03-14", "01:30-0500"},
		{"30 1-2 * * *", "America/New_York", "2027-11-07", "01:30-0400, 01:30-0500, 02:30-0500"},
		{"*/20 1 * * *", "Australia/Lord_Howe", "2027-04-04", "01:00+1100, 01:20+1100, 01:40+1100, 01:40+1030"},
		{"15 2 * * *", "Australia/Lord_Howe", "2027-10-03", "02:30+1100"},
		{"@daily", "America/Havana", "2027-03-14", "01:00-0400"},
		{"@daily", "America/Havana", "2027-11-07", "00:00-0400"},
		{"0 12 * * *", "Africa/Monrovia", "1971-06-01", "12:00-0044"},
	} {
		midnight, err := Date(at(t, c.day+"T00:00:00Z"), c.zone)
		must(t, err)
		equal(t, c.line+" on "+c.day+" in "+c.zone, list(schedule(t, c.line, c.zone).In(Span{midnight, midnight.Add(22 * time.Hour)}), "15:04-0700"), c.want)
	}
}

func TestSpellings(t *testing.T) {
	year := Span{at(t, "2027-01-01T00:00:00Z"), at(t, "2028-01-01T00:00:00Z")}
	for plain, others := range map[string][]string{
		"0 0 * * 0":       {"0 0 * * 7", "0 0 * * SUN", "00 00 ? * Sunday", "@weekly", " 0\t0  * * 7-7\r\n", "0 0 * * sun-sun", "0 0 * * 07"},
		"0 0 * * 0,5,6":   {"0 0 * * 5-7", "0 0 * * Fri-Sun", "0 0 * * fri,SAT,7"},
		"0 0 * * 0,1,3,5": {"0 0 * * 1-7/2"},
		"0 0 * * *":       {"@daily", "@Midnight", "0 0 * * 0-7", "0 0 * * mon-sun", "0 */24 * * *", "0 0 1 * 0-6"},
		"0 0 1 1-3 *":     {"0 0 1 JAN-mar *", "0 0 1 January,February,March *"},
		"0 * * * *":       {"@hourly", "*/60 * * * *"},
		"0 0 1 * *":       {"@monthly"},
		"0 0 1 1 *":       {"@yearly", "@annually"},
		"0 0 * 2 1":       {"0 0 30 2 mon"},
	} {
		for _, other := range others {
			equal(t, other, list(schedule(t, other, " europe/PARIS").In(year), time.RFC3339), list(schedule(t, plain, "Europe/Paris").In(year), time.RFC3339))
		}
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct{ line, zone, want string }{
		{"0 0 30 2 *", "", `the cron line "0 0 30 2 *" never fires`},
		{"0 0 31 apr,jun *", "", "never fires"},
		{", 0 * * *", "", "never fires"},
		{"@every 5m", "", "has no fixed times"},
		{"@reboot", "", "is not known"},
		{"TZ=Asia/Tokyo 0 0 * * *", "", "give that as timeZone"},
		{"CRON_TZ=UTC", "", "give that as timeZone"},
		{"0 0 0 * * *", "", "must have five fields, not 6"},
		{"", "", "must have five fields, not 0"},
		{"60 * * * *", "", `has "60" for the minute; give 0 to 59`},
		{"0 22-2 * * *", "", `has "22-2" for the hour`},
		{"0 0 L * *", "", "for the day of the month"},
		{"0 0 * * 8", "", `has "8" for the day of the week`},
		{"0 0 * * 1-7/0", "", "for the day of the week"},
		{"*/90 * * * *", "", "steps the minute by 90"},
		{"0 0 * * *", "Mars/Olympus", `the time zone "Mars/Olympus" is unknown`},
		{"0 0 * * *", "Local", "is unknown"},
		{"0 0 * * *", "+08:00", "is unknown"},
	} {
		_, own := New(api.Schedule{Cron: c.line, TimeZone: c.zone})
		_, era := New(api.Schedule{Cron: "@daily"}, Era{Cron: c.line, Zone: c.zone})
		for _, err := range []error{own, era} {
			if err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("%q in %q: got %v, want %s", c.line, c.zone, err, c.want)
			}
		}
	}
}

func TestRareAndFarTimes(t *testing.T) {
	for _, line := range []string{"0 0 29 2 *", "0-1 0 29 2 *"} {
		s := schedule(t, line, "Europe/London")
		equal(t, "the next leap day", s.Next(at(t, "2096-03-01T00:00:00Z")).Format(time.DateOnly), "2104-02-29")
		equal(t, "the one before", s.Previous(at(t, "2104-02-01T00:00:00Z")).Format(time.DateOnly), "2096-02-29")
		equal(t, "the first", s.Next(time.Time{}).Year(), 1972)
		equal(t, "the last", s.Previous(at(t, "9999-01-01T00:00:00Z")).Year(), 2196)
		equal(t, "beyond those", s.Previous(time.Time{}).IsZero() && s.Next(at(t, "9999-01-01T00:00:00Z")).IsZero(), true)
		equal(t, "the zero span", list(s.In(Span{}), time.DateOnly), "")
	}
}

func TestEveryZoneAgreesWithPackageTime(t *testing.T) {
	loaders, err := zones()
	must(t, err)
	for name, load := range loaders {
		z, err := load()
		must(t, err)
		for i, s := range z.stretches {
			v := s.within(always)
			for _, u := range []int64{v.first, (v.first + v.last) / 2, v.last} {
				if _, offset := time.Unix(u, 0).In(z.location).Zone(); !v.empty() && int64(offset) != s.offset {
					t.Fatalf("%s at %d: the offset is %d, want %d", name, u, s.offset, offset)
				}
			}
			// reached looks back over only one change.
			if i > 0 && i < len(z.stretches)-1 && s.last-s.first < day {
				t.Errorf("%s changes twice in a day, at %d", name, s.first)
			}
		}
	}
}

func BenchmarkSchedule(b *testing.B) {
	const zone = "America/New_York"
	now, minutes, listed := at(b, "2027-01-05T14:00:00Z"), schedule(b, "* * * * *", zone), schedule(b, "0 2,9,15 * * *", zone)
	daily, hourly := schedule(b, "0 9 * * *", zone), schedule(b, "@hourly", zone)
	year := Span{now.AddDate(-1, 0, 0), now.AddDate(1, 0, 0)}
	for _, c := range []struct {
		name string
		do   func()
	}{
		{"New", func() { _, _ = New(api.Schedule{Cron: "*/5 9-17 * * mon-fri", TimeZone: zone}) }},
		{"Next/minute", func() { minutes.Next(now) }},
		{"Next/day", func() { daily.Next(now) }},
		{"Has", func() { minutes.Has(now) }},
		{"Select/minute", func() { minutes.Select(now, api.Dependency{}, minutes) }},
		{"Select/day", func() { daily.Select(now, api.Dependency{}, minutes) }},
		{"Select/listed", func() { listed.Select(now, api.Dependency{}, hourly) }},
		{"Selecting/minute", func() { minutes.Selecting(year, api.Dependency{}, minutes, now)(func(time.Time) bool { return true }) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				c.do()
			}
		})
	}
}
