package api

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestPercent(t *testing.T) {
	for text, want := range map[string]string{"10%": "10%", "12.5 %": "12.5%", "0": "0%", "0%": "0%", "1000%": "1000%"} {
		if p, err := ParsePercent(text); err != nil || p.String() != want {
			t.Errorf("%q reads as %s (%v), want %s", text, p, err, want)
		}
	}
	for _, text := range []string{"", "%", "10", "0.1", "-1%", "1001%", "NaN%", "Inf%", "10%%"} {
		if p, err := ParsePercent(text); err == nil {
			t.Errorf("%q reads as %s", text, p)
		}
	}
}

func TestResizeIsValidated(t *testing.T) {
	for text, want := range map[string]string{
		`{"interval": "1s", "window": "30d", "cpu": "inc-dec", "mem": "dec", "memBasis": "ave", "headroom": 0}`: "",

		`{"interval": "999ms"}`:    "interval is 999ms; it must be from 1s to 3h",
		`{"interval": "3h1s"}`:     "interval is 3h1s",
		`{"window": "31d"}`:        "window is 31d",
		`{"cpu": "grow"}`:          "inc-dec",
		`{"mem": "both"}`:          "inc-dec",
		`{"memBasis": "mean"}`:     "ave",
		`{"max": {"mem": 64}}`:     "give a unit",
		`{"max": {"cpus": 0.001}}`: "the least is 0.01",
	} {
		q := Queue{Name: "q"}
		if err := json.Unmarshal([]byte(text), &q.Resize); err != nil {
			t.Fatal(err)
		}
		if err := q.Validate(); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
