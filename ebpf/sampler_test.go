package ebpf

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestSleepersAreNotCounted(t *testing.T) {
	fromEachSource(t, func(t *testing.T, s *Sampler) {
		dir := newCgroup(t)
		id := watch(t, s, Group{Dir: dir})
		tk := start(t, dir, "read line; "+busy)
		eventually(t, "it sleeps", func() bool { c := read(t, s, id); return c.CPU > 0 && c.Threads == 0 })
		fmt.Fprintln(tk.in)
		eventually(t, "it runs", func() bool { return read(t, s, id).Threads == 1 })
	})
}

func TestTotalsOutliveTheGroup(t *testing.T) {
	fromEachSource(t, func(t *testing.T, s *Sampler) {
		dir := newCgroup(t)
		id := watch(t, s, Group{Dir: dir})
		tasks := startBusy(t, dir, 2)
		var before Counters
		eventually(t, "they have waited", func() bool { before = read(t, s, id); return before.Wait > 20*time.Millisecond })
		for _, tk := range tasks {
			tk.kill()
		}
		remove(t, dir)
		if after := read(t, s, id); after.CPU < before.CPU || after.Wait < before.Wait {
			t.Errorf("the totals fell from %+v to %+v", before, after)
		}
		s.Unwatch(id)
		if all, err := s.Read(); len(all) > 0 || err != nil {
			t.Errorf("after Unwatch, Read returns %v, %v", all, err)
		}
	})
}

func TestWatchingAgainStartsAnew(t *testing.T) {
	fromEachSource(t, func(t *testing.T, s *Sampler) {
		dir := newCgroup(t)
		id := watch(t, s, Group{Dir: dir})
		start(t, dir, busy)
		read(t, s, id)
		s.Unwatch(id)
		eventually(t, "it has run unwatched", func() bool { return usage(t, dir) > 200*time.Millisecond })
		begin := time.Now()
		c := read(t, s, watch(t, s, Group{Dir: dir}))
		between(t, "the total", c.CPU+c.Wait, 0, time.Since(begin)+50*time.Millisecond)
		if c.Source != s.Source() {
			t.Errorf("the source is %s", c.Source)
		}
	})
}

func TestGroupWithoutDir(t *testing.T) {
	s := open(t, SourceEBPF)
	tasks := startBusy(t, newCgroup(t), 3)
	tasks[2].kill()
	id := watch(t, s, Group{PIDs: func() ([]int, error) {
		return []int{tasks[0].Process.Pid, tasks[1].Process.Pid, tasks[1].Process.Pid, tasks[2].Process.Pid}, nil
	}})
	r := measure(t, s, id, time.Second)
	r.wantCPUs(t, "the demand", r.CPU+r.Wait, 1.5, 2.5)
	r.wantCPUs(t, "the use", r.CPU, 0.01, 1.1)
	between(t, "the threads", r.Threads, 2, 2)
	if got := read(t, s, id).Source; got != SourceProcfs {
		t.Errorf("the source is %s", got)
	}
}

func TestUnreadableGroupLeavesTheRest(t *testing.T) {
	s, failure := open(t, SourceProcfs), errors.New("no list")
	watch(t, s, Group{PIDs: func() ([]int, error) { return nil, failure }})
	good := watch(t, s, Group{PIDs: func() ([]int, error) { return nil, nil }})
	all, err := s.Read()
	if _, ok := all[good]; !ok || len(all) != 1 || !errors.Is(err, failure) {
		t.Errorf("Read returns %v, %v", all, err)
	}
}

func TestRefusals(t *testing.T) {
	fromEachSource(t, func(t *testing.T, s *Sampler) {
		dir := newCgroup(t)
		refuse := func(dir, want string) {
			t.Helper()
			if _, err := s.Watch(Group{Dir: dir}); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("Watch of %q: got error %v, want one that says %q", dir, err, want)
			}
		}
		refuse("", "set Dir or PIDs")
		refuse(t.TempDir(), "not a directory of the cgroup v2 tree")
		refuse(filepath.Join(dir, "cpu.stat"), "not a directory of the cgroup v2 tree")
		refuse(filepath.Join(dir, "absent"), "absent: no such file")
		id := watch(t, s, Group{Dir: dir})
		must(t, s.Close())
		s.Unwatch(id)
		refuse(dir, "closed")
		if _, err := s.Read(); !errors.Is(err, errClosed) {
			t.Errorf("Read after Close: got error %v", err)
		}
	})
}

func TestOpen(t *testing.T) {
	needEBPF(t)
	for role, want := range map[string]string{"open-as-nobody": "procfs eBPF needs root", "open-without-memlock": "ebpf <nil>"} {
		out, err := exec.Command("/bin/sh", "-c", play(t, role)).CombinedOutput()
		t.Logf("%s: %s", role, out)
		if err != nil || !strings.HasPrefix(string(out), want) {
			t.Errorf("%s: got %q and error %v, want %q", role, out, err, want)
		}
	}
}
