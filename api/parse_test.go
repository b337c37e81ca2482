package api

import (
	"strings"
	"testing"

	"github.com/muster/muster/internal/limit"
)

var sizes = []reading{
	{in: "512M", want: "512M"}, {in: "512mb", want: "512M"}, {in: "512Mi", want: "512M"}, {in: " 512 MiB ", want: "512M"},
	{in: "1.5G", want: "1536M"}, {in: ".5k", want: "512B"}, {in: "1024G", want: "1T"}, {in: "0.1K", want: "102B"},
	{in: "0", want: "0"}, {in: "100B", want: "100B"}, {in: "1048576", want: "1M"},
	{in: "1", wantErr: "give a unit"}, {in: "1048575", wantErr: "give a unit"}, {in: "1.5", wantErr: "give a unit"},
	{in: "", wantErr: "not a size"}, {in: "G", wantErr: "not a size"}, {in: "-1G", wantErr: "not a size"},
	{in: "1,5G", wantErr: "not a size"}, {in: "1e3M", wantErr: "not a size"}, {in: "2X", wantErr: "not a size"},
	{in: "8192P", wantErr: "not a size"}, {in: strings.Repeat("9", 1000), wantErr: "not a size"},
}

var cpuAmounts = []reading{
	{in: "2", want: "2"}, {in: "0.5", want: "0.5"}, {in: "500m", want: "0.5"}, {in: " 2.000 ", want: "2"}, {in: "1.001", want: "1.001"},
	{in: "0.0001", wantErr: "finer"}, {in: "1.5m", wantErr: "finer"},
	{in: "", wantErr: "not a number"}, {in: "-1", wantErr: "not a number"}, {in: "500M", wantErr: "not a number"},
	{in: "NaN", wantErr: "not a number"}, {in: "1000000001", wantErr: "not a number"},
}

var gpuAmounts = []reading{
	{in: "2", want: "2"}, {in: " 8.0 ", want: "8"}, {in: "0", want: "0"}, {in: "0.5", want: "0.5"},
	{in: "", wantErr: "not a number of GPUs"}, {in: "-1", wantErr: "not a number of GPUs"}, {in: "a100", wantErr: "not a number of GPUs"},
}

var durations = []reading{
	{in: "90s", want: "1m30s"}, {in: "1h30m", want: "1h30m"}, {in: "1H 30M", want: "1h30m"}, {in: "2d", want: "2d"},
	{in: "1.5d", want: "1d12h"}, {in: "1d1ms", want: "1d1ms"}, {in: "0s", want: "0s"}, {in: "500us", want: "500µs"},
	{in: "1:30:00", want: "1h30m"}, {in: "100:00:00", want: "4d4h"}, {in: "2-12:00:00", want: "2d12h"}, {in: "36500d", want: "36500d"},
	{in: "90", wantErr: "no unit"}, {in: "0", wantErr: "no unit"}, {in: "1:30", wantErr: "hours or minutes"},
	{in: "", wantErr: "not a duration"}, {in: "-1h", wantErr: "not a duration"}, {in: "1d-1h", wantErr: "not a duration"},
	{in: "1:60:00", wantErr: "not a duration"}, {in: "1w", wantErr: "not a duration"}, {in: "36500d1s", wantErr: "100 years"},
}

var arrays = []reading{
	{in: "7", want: "7"}, {in: "1-1000%50", want: "1-1000%50"}, {in: "10-95:10, 5 ,0", want: "0,5,10-90:10"},
	{in: "3-3", want: "3"}, {in: "1-4000000", want: "1-4000000"}, {in: "2147483647", want: "2147483647"},
	{in: "", wantErr: "cannot read"}, {in: "1,", wantErr: "cannot read"}, {in: "-1", wantErr: "cannot read"},
	{in: "5-1", wantErr: "holds no index"}, {in: "1-5:0", wantErr: "holds no index"}, {in: "1-5,5", wantErr: "overlap"},
	{in: "1-5%0", wantErr: "at least 1"}, {in: "0-4000000", wantErr: "the limit is 4000000"},
	{in: "2147483648", wantErr: "limit of an index"}, {in: strings.Repeat("1,", limit.ArrayParts) + "1", wantErr: "parts"},
}

var selectors = []reading{
	{in: "", want: ""}, {in: " zone == a ", want: "zone=a"}, {in: "a!=b,c=", want: "a!=b,c="}, {in: "a in (b)", want: "a=b"},
	{in: "zone=a, model in (a100, h100), ! spot", want: "zone=a,model in (a100,h100),!spot"},
	{in: "example.com/rack notin (1,2),ssd", want: "example.com/rack notin (1,2),ssd"},
	{in: "=a", wantErr: "cannot read"}, {in: "a b", wantErr: "cannot read"}, {in: "a in ()", wantErr: "cannot read"},
	{in: "a in (b", wantErr: "cannot read"}, {in: "a>1", wantErr: "cannot read"}, {in: "a,,b", wantErr: "cannot read"},
	{in: strings.Repeat("a,", limit.Labels+1), wantErr: "more than 64 terms"},
}

var targets = []reading{
	{in: "12", want: "12"}, {in: "job/12", want: "12"}, {in: "12-20", want: "12-20"}, {in: "LAST", want: "last"},
	{in: "12.0", want: "12.0"}, {in: "12.1-9:2", want: "12.1-9:2"}, {in: "last.3", want: "last.3"},
	{in: "", wantErr: "names no job"}, {in: "0", wantErr: "names no job"}, {in: "train", wantErr: "names no job"},
	{in: "20-12", wantErr: "names no job"}, {in: "1-2.3", wantErr: "names no job"}, {in: "99999999999999999999", wantErr: "names no job"},
	{in: "12.", wantErr: "names no task"}, {in: "12.1-5%2", wantErr: "names no task"},
}

func TestParseSize(t *testing.T)     { checkReadings(t, ParseSize, sizes) }
func TestParseCPUs(t *testing.T)     { checkReadings(t, ParseCPUs, cpuAmounts) }
func TestParseGPUs(t *testing.T)     { checkReadings(t, ParseGPUs, gpuAmounts) }
func TestParseDuration(t *testing.T) { checkReadings(t, ParseDuration, durations) }
func TestParseArray(t *testing.T)    { checkReadings(t, ParseArray, arrays) }
func TestParseSelector(t *testing.T) { checkReadings(t, ParseSelector, selectors) }
func TestParseTarget(t *testing.T)   { checkReadings(t, ParseTarget, targets) }

func FuzzParseSize(f *testing.F)     { fuzzReadings(f, ParseSize, sizes) }
func FuzzParseCPUs(f *testing.F)     { fuzzReadings(f, ParseCPUs, cpuAmounts) }
func FuzzParseGPUs(f *testing.F)     { fuzzReadings(f, ParseGPUs, gpuAmounts) }
func FuzzParseDuration(f *testing.F) { fuzzReadings(f, ParseDuration, durations) }
func FuzzParseArray(f *testing.F)    { fuzzReadings(f, ParseArray, arrays) }
func FuzzParseSelector(f *testing.F) { fuzzReadings(f, ParseSelector, selectors) }
func FuzzParseTarget(f *testing.F)   { fuzzReadings(f, ParseTarget, targets) }

func TestSizeRounded(t *testing.T) {
	for size, want := range map[Size]string{0: "0", 1023: "1023B", GiB: "1G", 23*GiB + 500*MiB: "23.5G"} {
		if got := size.Rounded(); got != want {
			t.Errorf("%d bytes are %s, want %s", int64(size), got, want)
		}
	}
}

// FuzzArrayPositions checks that Position undoes Index, and knows no other index.
func FuzzArrayPositions(f *testing.F) {
	for _, r := range arrays {
		f.Add(r.in, 4)
		f.Add(r.in, 15)
	}
	f.Fuzz(func(t *testing.T, in string, n int) {
		a, _ := ParseArray(in) // the zero Array has to hold too
		if position, has := a.Position(n); has && a.Index(position) != n {
			t.Fatalf("%q has index %d at %d, which holds %d", a, n, position, a.Index(position))
		}
		if n < 0 || n >= a.Len() {
			return
		}
		if position, has := a.Position(a.Index(n)); !has || position != n || n > 0 && a.Index(n-1) >= a.Index(n) {
			t.Fatalf("%q: position %d holds index %d, which is at %d, %v", a, n, a.Index(n), position, has)
		}
	})
}

func TestSelectorMatches(t *testing.T) {
	labels := Labels{"zone": "a", "model": "h100", "ssd": ""}
	for in, want := range map[string]bool{
		"": true, "zone=a": true, "zone=b": false, "zone=A": false, "zone!=b": true, "rack!=1": true, "rack=": false,
		"ssd": true, "ssd=": true, "!ssd": false, "!spot": true, "zone=a,spot": false,
		"model in (a100,h100)": true, "model notin (a100,h100)": false, "rack notin (1,2)": true,
	} {
		if s, err := ParseSelector(in); err != nil || s.Matches(labels) != want {
			t.Errorf("%q: %v, %v; want %v", in, s.Matches(labels), err, want)
		}
	}
}
