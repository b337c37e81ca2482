package cli

import (
	"strings"
	"testing"
	"time"
)

func TestReplayBarWaitsForALongRun(t *testing.T) {
	var out strings.Builder
	bar := replayBar{out: &out, columns: func() int { return 50 }, next: time.Now().Add(time.Hour)}
	bar.draw(1, 4, time.Minute)
	bar.clear()
	bar.next = time.Time{}
	bar.draw(2, 4, 26*time.Hour)
	bar.clear()
	if want := "replay [##########          ] 2 of 4 tasks, at 1…\r\x1b[K"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}
