package packaging

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

func readYAML[T any](t *testing.T, path string) (content T) {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	must(t, yaml.Unmarshal(data, &content))
	return content
}

func TestAlertsWithPromtool(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("promtool"); err != nil && os.Getenv("MUSTER_TEST_TOOLS") != "required" {
		t.Skip("promtool is not in PATH")
	}
	output(t, "prometheus", "promtool", "check", "config", "--lint-fatal", "prometheus.yml")
	output(t, "prometheus", "promtool", "test", "rules", "alerts_test.yml")
}

type alert struct {
	Alert       string
	Labels      struct{ Severity string }
	Annotations struct{ Summary, Remedy string }
}

type alertTest struct {
	Name   string
	Checks []struct {
		Firing []struct{ Labels string } `yaml:"exp_samples"`
	} `yaml:"promql_expr_test"`
}

func TestEveryAlertHasARemedyATestAndALineInTheManual(t *testing.T) {
	tests := readYAML[struct{ Tests []alertTest }](t, "prometheus/alerts_test.yml").Tests
	manual, err := os.ReadFile("../docs/monitoring.md")
	must(t, err)
	unmatched := map[string]bool{}
	for _, name := range regexp.MustCompile(`Muster[A-Z]\w+`).FindAllString(string(manual), -1) {
		unmatched[name] = true
	}
	for _, group := range readYAML[struct{ Groups []struct{ Rules []alert } }](t, "prometheus/alerts.yml").Groups {
		for _, a := range group.Rules {
			if !unmatched[a.Alert] {
				t.Errorf("the manual lacks %s", a.Alert)
			}
			delete(unmatched, a.Alert)
			checkAlert(t, a, tests)
		}
	}
	for name := range unmatched {
		t.Errorf("the manual names %s, which is no alert", name)
	}
}

func checkAlert(t *testing.T, a alert, tests []alertTest) {
	if a.Labels.Severity == "" || a.Annotations.Summary == "" || a.Annotations.Remedy == "" {
		t.Errorf("%s lacks a severity, a summary or a remedy", a.Alert)
	}
	var fired string
	var quiet bool
	for _, test := range tests {
		for _, check := range test.Checks {
			if !strings.HasPrefix(test.Name, a.Alert+",") {
				continue
			}
			if quiet = quiet || len(check.Firing) == 0; len(check.Firing) > 0 {
				fired = check.Firing[0].Labels
			}
		}
	}
	if !quiet || !strings.Contains(fired, `"`+a.Alert+`"`) {
		t.Errorf("%s needs a test in which it fires, and in which it is quiet", a.Alert)
	}
	for _, use := range regexp.MustCompile(`\$labels\.(\w+)`).FindAllStringSubmatch(a.Annotations.Summary+a.Annotations.Remedy, -1) {
		if !strings.Contains(fired, ","+use[1]+"=") {
			t.Errorf("%s speaks of %s, which it lacks: %s", a.Alert, use[0], fired)
		}
	}
}
