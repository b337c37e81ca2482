package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"go.yaml.in/yaml/v3"
)

const shipped = "../../packaging/"

// A prometheus is a real one, with the shipped configuration and rules. Only the node that it asks, and its intervals, differ.
type prometheus struct {
	t       *testing.T
	address string
}

func needPrometheus(t *testing.T) {
	if _, err := exec.LookPath("prometheus"); err != nil && os.Getenv("MUSTER_TEST_TOOLS") != "required" {
		t.Skip("prometheus is not in PATH")
	}
}

func startPrometheus(t *testing.T, discoverAt string) prometheus {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS(shipped+"prometheus")))
	config, logPath := filepath.Join(dir, "prometheus.yml"), filepath.Join(dir, "log")
	must(t, os.WriteFile(config, []byte(strings.NewReplacer("127.0.0.1:7412", discoverAt, "15s", "1s", "30s", "1s").Replace(readFile(config))), 0o600))
	log, err := os.Create(logPath)
	must(t, err)
	defer log.Close()
	cmd := exec.Command("prometheus", "--config.file", config, "--storage.tsdb.path", filepath.Join(dir, "data"), "--web.listen-address", "127.0.0.1:0")
	cmd.Stderr, cmd.SysProcAttr = log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(t, cmd.Start())
	t.Cleanup(func() {
		_, _ = cmd.Process.Kill(), cmd.Wait() // it ends by that signal
		if t.Failed() {
			t.Log(readFile(logPath))
		}
	})
	eventually(t, "Prometheus is ready", func() bool { return strings.Contains(readFile(logPath), "ready to receive web requests") })
	listening := regexp.MustCompile(`Listening on" address=(\S+)`)
	eventually(t, "it says where", func() bool { return listening.MatchString(readFile(logPath)) })
	return prometheus{t, listening.FindStringSubmatch(readFile(logPath))[1]}
}

// ask fails the test if Prometheus refuses the request.
func ask[Data any](p prometheus, path string, query url.Values) Data {
	p.t.Helper()
	status, body := fetch(p.t, "http://"+p.address+"/api/v1/"+path+"?"+query.Encode())
	if status != http.StatusOK {
		p.t.Fatalf("%s %v: %s", path, query, body)
	}
	var answer struct{ Data Data }
	must(p.t, json.Unmarshal([]byte(body), &answer))
	return answer.Data
}

type sample struct {
	Metric map[string]string
	// Value is the time, and the number as text.
	Value [2]json.RawMessage
}

// query leaves out what is no number, as a quantile of nothing is.
func (p prometheus) query(expr string) []sample {
	p.t.Helper()
	samples := ask[struct{ Result []sample }](p, "query", url.Values{"query": {expr}}).Result
	return slices.DeleteFunc(samples, func(s sample) bool { return string(s.Value[1]) == `"NaN"` })
}

func (p prometheus) await(expr string) (samples []sample) {
	p.t.Helper()
	eventually(p.t, "there is data for "+expr, func() bool {
		samples = p.query(expr)
		return len(samples) > 0
	})
	return samples
}

type grafanaDashboard struct {
	Templating struct {
		List []struct{ Name, Type, Query, AllValue string }
	}
	Panels []struct {
		Title, Type string
		Datasource  struct{ UID string }
		Targets     []struct{ Expr, LegendFormat string }
	}
}

// checkDashboard does as Grafana would: it fills in the variables, each from its own query, and runs each panel's queries.
func (p prometheus) checkDashboard() {
	var board grafanaDashboard
	must(p.t, json.Unmarshal([]byte(readFile(shipped+"grafana/muster.json")), &board))
	all, each := []string{"$__rate_interval", "5m"}, []string{"$__rate_interval", "5m"}
	for _, v := range board.Templating.List {
		if v.Type == "datasource" {
			continue
		}
		parts := regexp.MustCompile(`^label_values\((.*), (\w+)\)$`).FindStringSubmatch(strings.NewReplacer(all...).Replace(v.Query))
		p.await(parts[1])
		values := ask[[]string](p, "label/"+parts[2]+"/values", url.Values{"match[]": {parts[1]}})
		if len(values) == 0 {
			p.t.Fatalf("the variable %s has no value", v.Name)
		} else if v.AllValue == "" {
			v.AllValue, values = values[0], values[:1]
		}
		all, each = append(all, "$"+v.Name, v.AllValue), append(each, "$"+v.Name, strings.Join(values, "|"))
	}
	for _, panel := range board.Panels {
		equal(p.t, panel.Title+" has queries of the chosen data source", len(panel.Targets) > 0 && panel.Datasource.UID == "${datasource}", panel.Type != "row")
		for _, target := range panel.Targets {
			p.await(strings.NewReplacer(each...).Replace(target.Expr))
			samples := p.await(strings.NewReplacer(all...).Replace(target.Expr))
			for _, label := range regexp.MustCompile(`{{(\w+)}}`).FindAllStringSubmatch(target.LegendFormat, -1) {
				equal(p.t, panel.Title+" has a value for "+label[0], samples[0].Metric[label[1]] != "", true)
			}
		}
	}
}

// checkAlerts wants every rule to evaluate, and each of its selectors to have matched something.
func (p prometheus) checkAlerts() {
	var file struct {
		Groups []struct{ Rules []struct{ Expr string } }
	}
	must(p.t, yaml.Unmarshal([]byte(readFile(shipped+"prometheus/alerts.yml")), &file))
	for _, group := range file.Groups {
		for _, rule := range group.Rules {
			p.query(rule.Expr)
			selectors := regexp.MustCompile(`\b(muster_\w+|up\b)({[^}]*})?`).FindAllString(rule.Expr, -1)
			equal(p.t, rule.Expr+" reads a metric", len(selectors) > 0, true)
			for _, selector := range selectors {
				p.await("last_over_time(" + selector + "[1h])")
			}
		}
	}
}

func TestPrometheusAndTheDashboard(t *testing.T) {
	needPrometheus(t)
	if _, err := os.ReadFile("/proc/pressure/cpu"); err != nil {
		t.Skip("the dashboard shows pressure, which this kernel does not keep")
	}
	t.Parallel()
	pool := startWatchedPool(t)
	p := startPrometheus(t, pool.busy.address)
	p.await(`count(up{job="muster", node=~"a|b|c"} == 1) == 3 and on () muster_queue_evictions_total == 0`)
	equal(t, "alerts of a sound pool", len(p.query(`ALERTS{alertstate="firing"}`)), 0)

	pool.work()
	p.await(`increase(muster_queue_evictions_total{cause="preempt"}[1h]) > 0`)
	for _, firing := range []string{`"MusterWorkflowFailed", workflow="bad"`, `"MusterWorkflowLate", workflow="slow"`, fmt.Sprintf(`"MusterNodeFailsTasks", node=%q`, pool.broken.name)} {
		p.await(`ALERTS{alertstate="firing", alertname=` + firing + `}`)
	}
	p.checkDashboard()
	check := exec.Command("promtool", "check", "metrics")
	_, body := pool.leader.fetch("/metrics")
	check.Stdin = strings.NewReader(body)
	if out, err := check.CombinedOutput(); err != nil {
		t.Errorf("promtool: %v\n%s", err, out)
	}

	dead := fmt.Sprintf("node=%q", pool.leader.name)
	pool.leader.stop(syscall.SIGKILL)
	p.await(`ALERTS{alertname="MusterNodeUnreachable", ` + dead + `}`)
	p.await(`up{` + dead + `} == 0`)
	p.await(`sum(muster_pool_nodes) == 3`)
	equal(t, "the manual's sum has doubled", len(p.query(`max_over_time(sum(max by (queue) (muster_queue_tasks{state="blocked"}))[5m:100ms]) != 1`)), 0)
	equal(t, "the two leaders' alerts", len(p.query(`ALERTS{alertname="MusterWorkflowFailed", alertstate="firing"}`)), 1)
	p.checkAlerts()
}
