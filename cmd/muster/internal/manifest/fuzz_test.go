package manifest

import (
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/agent"
	"github.com/muster/muster/api"
)

// FuzzParseTime checks that a time reads back from the form in which it is printed.
func FuzzParseTime(f *testing.F) {
	for _, s := range []string{"2027-01-05T09:00:00Z", "2027-01-05 09:00", "2027-01-05", "2027-01-05t09:00:00.5+08:00", "05/01/2027"} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		at, err := ParseTime(s, time.UTC)
		if err != nil {
			return
		}
		if again, err := ParseTime(at.Format(time.RFC3339Nano), time.UTC); err != nil || !again.Equal(at) {
			t.Fatalf("%q is %s, and then %s: %v", s, at, again, err)
		}
	})
}

// FuzzReadText checks that decoding stays within the limit, and that a refusal names the file.
func FuzzReadText(f *testing.F) {
	for _, s := range []string{"a\r\nb", "\xef\xbb\xbfa", "\xff\xfea\x00", "\xfe\xff\xd8\x00", "\xff"} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		const limit = api.KiB
		// UTF-16 grows by half at most.
		if text, err := ReadText("job.sh", strings.NewReader(s), limit); err != nil && !strings.Contains(err.Error(), "job.sh") || api.Size(len(text)) > limit*3/2 {
			t.Fatalf("%d bytes: %v", len(text), err)
		}
	})
}

// FuzzReadSettings checks that a refusal names the file.
func FuzzReadSettings(f *testing.F) {
	for _, s := range []string{"", "name: a\r\nSubmit-Only: TRUE", `{"cpus": 2, "labels": {"zone": "a"}}`, "mem: &m 1G\nname: *m", "a: 1\n---\nb: 2"} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		if err := ReadSettings("agent.yaml", strings.NewReader(s), &agent.Config{}); err != nil && !strings.Contains(err.Error(), "agent.yaml") {
			t.Fatalf("the error names no file: %v", err)
		}
	})
}
