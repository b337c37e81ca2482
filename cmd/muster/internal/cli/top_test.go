package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/api"
)

func TestTopFitsAnyTerminal(t *testing.T) {
	top := &api.Top{MoreJobs: 5, Silent: []string{"n"}}
	for range 40 {
		top.Nodes, top.Queues = append(top.Nodes, api.NodeLoad{Name: "n"}), append(top.Queues, api.QueueLoad{Name: "q"})
		top.Jobs = append(top.Jobs, api.JobLoad{ID: 1, Name: "訓練\x1b[2J\nforged", User: "\u202eada"})
	}
	f := topFlags{format: new(formatTable)}
	for _, size := range []api.Terminal{{Rows: 1, Cols: 1}, {Rows: 5, Cols: 8}, {Rows: 24, Cols: 80}, {Rows: 200, Cols: 300}} {
		frame := f.frame(top, time.Time{}, "", &size)
		lines := strings.Split(strings.TrimSuffix(strings.TrimPrefix(frame, cursorHome), clearBelow), clearLine+"\r\n")
		for _, line := range lines {
			if line != printable(line) || displayWidth(line) >= int(size.Cols) || len(lines) > int(size.Rows) {
				t.Fatalf("on %+v, one of %d lines is %q", size, len(lines), line)
			}
		}
		if size.Rows != 24 {
			continue
		}
		// Each table has its part, and counts what it leaves out.
		text := strings.Join(lines, "\n")
		if len(lines) != 24 || strings.Count(text, " more") != 3 || !strings.HasSuffix(text, "and 41 more") || !strings.Contains(text, "no answer from n:") {
			t.Errorf("24 rows show:\n%s", text)
		}
	}
}
