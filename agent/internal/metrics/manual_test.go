package metrics

import (
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// served gives the type and the labels of each metric in a scrape, and the values of those labels.
func served(t *testing.T, s Source) (shapes map[string]string, values map[string][]string) {
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(scrape(serve(s)).Body)
	if err != nil {
		t.Fatal(err)
	}
	shapes, values = map[string]string{}, map[string][]string{}
	for name, family := range families {
		var by []string
		for _, series := range family.GetMetric() {
			for _, label := range series.GetLabel() {
				if by = append(by, label.GetName()); !slices.Contains([]string{"queue", "name", "workflow", "service", "version"}, label.GetName()) {
					values[name] = append(values[name], label.GetValue())
				}
			}
		}
		slices.Sort(by)
		shapes[name] = fmt.Sprint(strings.ToLower(family.GetType().String()), slices.Compact(by))
	}
	return shapes, values
}

// listed reads the rows of the manual's tables of metrics.
func listed(text string) (shapes, meanings map[string]string) {
	shapes, meanings = map[string]string{}, map[string]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| `(muster_\\w+)` \\| (\\w+) \\|([^|]*)\\|(.*)").FindAllStringSubmatch(text, -1) {
		by := regexp.MustCompile(`\w+`).FindAllString(row[3], -1)
		slices.Sort(by)
		shapes[row[1]], meanings[row[1]] = fmt.Sprint(row[2], by), row[4]
	}
	return shapes, meanings
}

func TestTheManualListsEveryMetric(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/monitoring.md")
	if err != nil {
		t.Fatal(err)
	}
	ofEveryNode, _, _ := strings.Cut(string(manual), "### From the leader")
	for text, s := range map[string]Source{string(manual): withEverything(t).source(), ofEveryNode: source(nil)} {
		want, meanings := listed(text)
		got, values := served(t, s)
		if _, err := os.ReadFile("/proc/pressure/cpu"); err != nil {
			delete(want, "muster_node_pressure_seconds_total")
		}
		for _, name := range slices.Concat(slices.Collect(maps.Keys(want)), slices.Collect(maps.Keys(got))) {
			if got[name] != want[name] {
				t.Errorf("%s is served as %q, and listed as %q", name, got[name], want[name])
			}
			for _, value := range values[name] {
				if !slices.Contains([]string{"cpus", "mem", "gpus"}, value) && !strings.Contains(meanings[name], "`"+value+"`") {
					t.Errorf("the manual does not say that %s has a label %q", name, value)
				}
			}
		}
	}
}

// So a metric that only a rare state brings out cannot stay out of the manual.
func TestTheFixtureBringsOutEveryMetric(t *testing.T) {
	got, _ := served(t, withEverything(t).source())
	got["muster_node_pressure_seconds_total"] = "if the kernel has it"
	descs := make(chan *prometheus.Desc, 1000)
	newCollector(Source{}).Describe(descs)
	close(descs)
	for desc := range descs {
		if name := regexp.MustCompile(`muster_\w+`).FindString(desc.String()); got[name] == "" {
			t.Errorf("%s has no series", name)
		}
	}
}

func TestPromlint(t *testing.T) {
	problems, err := promlint.New(scrape(serve(withEverything(t).source())).Body).Lint()
	if err != nil || len(problems) > 0 {
		t.Errorf("%v %v", problems, err)
	}
}
