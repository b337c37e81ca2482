package manifest

import (
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/api"
)

func TestWorkflow(t *testing.T) {
	const want = `[{"kind":"Workflow","name":"report","schedule":{"cron":"0 17 * * *","timeZone":"Asia/Shanghai",` +
		`"start":"2027-01-01T00:00:00+08:00","end":"2027-06-30T17:00:00+08:00"},` +
		`"dependsOn":[{"workflow":"clicks","window":{"from":"-1d17h","to":"0s"},"onFailure":"cancel"}],"steps":[` +
		`{"name":"sum","script":"a\nb\n","env":{"A":"1"}},{"name":"mail","command":["./mail"],"needs":["sum"],"onFailure":"continue"}]}]`
	for _, text := range []string{want, `
Kind: workflow
name: report
schedule:
  start: 2027/1/1
  End: 2027-06-30 09:00 UTC
  cron: 0 17 * * *
  time_zone: asia/shanghai
depends-on: {workflow: clicks, window: {from: -41h, to: 0}, onFailure: Cancel}
steps:
  - {name: sum, script: "a\r\nb\r\n", env: A=1}
  - {name: mail, command: [./mail], needs: sum, onFailure: CONTINUE}
status: {state: active}
`} {
		read := objects(t, text)
		if got := asJSON(t, read); got != want {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
		checkRoundTrip(t, read)
	}
}

func TestWorkflowErrors(t *testing.T) {
	for line, want := range map[string]string{
		"schedule: 0 17 * * *":                        `m.yaml:2: schedule must be a mapping, as in {cron:`,
		"schedule:\n  cron: */5 * * * *":              "line 3 has a cron line that starts with *: put it in quotes",
		"schedule:\n  cron: @daily":                   "line 3 has a word that starts with @",
		"schedule:\n  cron: 0 0 30 2 *":               `m.yaml:3: schedule: the cron line "0 0 30 2 *" never fires`,
		"schedule:\n  end: 2027-01-01\n  timeZone: X": `m.yaml:4: schedule: the time zone "X" is unknown`,
		"schedule: {start: 01/02/2027}":               "is ambiguous",
		"schedule: {zone: UTC}":                       `unknown field "schedule.zone"`,
		"steps: [{need: [a]}]":                        `unknown field "steps[0].need": the nearest known one is "needs"`,
		"steps: [{needs: a b}]":                       "must be a list of names",
		"steps: [{command: echo hi}]":                 "must be a list of words",
		"steps: [{tasks: 0}]":                         "steps[0].tasks is 0",
		"maxActive: 0":                                "maxActive is 0",
	} {
		wantError(t, "kind: Workflow\n"+line+"\n", want)
	}
}

func TestParseTimeIn(t *testing.T) {
	for _, c := range []struct{ text, zone, want string }{
		{"2027-01-05", "", "2027-01-05T00:00:00Z"},
		{"2027-01-05 09:00", "Asia/Kolkata", "2027-01-05T09:00:00+05:30"},
		{"2027-01-05 09:00Z", "Asia/Kolkata", "2027-01-05T14:30:00+05:30"},
		{"2027-03-14 02:30", "America/New_York", "2027-03-14T03:00:00-04:00"},
		{"2027-10-31 02:30", "Europe/Paris", "2027-10-31T02:30:00+02:00"},
		{"2027-10-31 02:30+01", "Europe/Paris", "2027-10-31T02:30:00+01:00"},
		{"2027-03-14", "America/Havana", "2027-03-14T01:00:00-04:00"},
		{"2027-01-05", "Paris", "is unknown"},
		{"noon", "UTC", "not a time"},
	} {
		got, err := ParseTimeIn(c.text, c.zone)
		if err != nil && !strings.Contains(err.Error(), c.want) || err == nil && got.Format(time.RFC3339) != c.want {
			t.Errorf("%q in %s: got %v, %v; want %s", c.text, c.zone, got, err, c.want)
		}
	}
}

// FuzzSchedule checks that a cron line is either refused with the file's name, or printed and read back unchanged.
func FuzzSchedule(f *testing.F) {
	for _, s := range []string{"*/5 9-17 * * mon-fri", "0 0 29 2 *", "@daily", "TZ=", "0 0 * * 5-7/2", "1-2-3 */0 ? , -"} {
		f.Add(s, "Europe/Paris")
	}
	f.Fuzz(func(t *testing.T, line, zone string) {
		text := asJSON(t, []api.Object{&api.Workflow{Kind: api.KindWorkflow, Schedule: &api.Schedule{Cron: line, TimeZone: zone}, Steps: []api.Step{}}})
		if docs, err := Read("m.yaml", strings.NewReader(text)); err == nil {
			checkRoundTrip(t, []api.Object{docs[0].Object})
		} else if !strings.Contains(err.Error(), "m.yaml") {
			t.Fatalf("the error names no file: %v", err)
		}
	})
}
