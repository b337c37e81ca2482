package e2e

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// Wherever there is a choice, Slurm gets the faster one: no cgroups, no accounting, no booking of memory, and more slots than CPUs.
const slurmConf = `ClusterName=bench
SlurmctldHost=localhost
SlurmUser=root
AuthInfo=socket=@DIR@/munge.socket
PluginDir=@PLUGINS@
StateSaveLocation=@DIR@/state
SlurmdSpoolDir=@DIR@/spool
JobCompType=jobcomp/filetxt
JobCompLoc=@DIR@/ends
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=1
SlurmctldDebug=error
SlurmdDebug=error
SlurmdParameters=config_overrides
NodeName=localhost CPUs=64
PartitionName=main Nodes=localhost Default=YES
`

// This is process 1 of a namespace, so every process of Slurm's ends with it. Slurm sees none of the host's cgroups and services.
const slurmInit = `set -e
mount -t proc proc /proc
mount -t tmpfs none /run
mount -t tmpfs none /sys/fs/cgroup
munged --foreground --force --key-file=$PWD/munge.key --socket=$PWD/munge.socket --seed-file=$PWD/munge.seed --pid-file=/run/munged.pid &
until [ -S munge.socket ]; do kill -0 $!; sleep 0.01; done
slurmctld-wlm -D &
slurmd-wlm -D -d "$(command -v slurmstepd-wlm)" &
wait`

// A slurm is the peer: Debian's Slurm on one node, in a network of its own.
type slurm struct {
	b         *testing.B
	root, dir string
	env       []string
	init      *exec.Cmd
	// calls run on a thread that is inside the network, so that no command pays for entering it.
	calls chan func()
	// ends has the controller's record of each job that has ended. "sbatch --wait" would learn of that seconds late.
	ends chan string
}

// startSlurm returns nil if this run is to do without the peer, and has the table say why.
func startSlurm(b *testing.B) *slurm {
	root := os.Getenv("MUSTER_SLURM")
	switch {
	case root == "":
		results.noSlurm = `MUSTER_SLURM does not name the folder that "make bench" unpacks it into`
		return nil
	case os.Geteuid() != 0:
		results.noSlurm = "only root can give it a network of its own"
		return nil
	}
	plugins, _ := filepath.Glob(filepath.Join(root, "usr/lib/*/slurm-wlm"))
	if len(plugins) != 1 {
		b.Fatalf("MUSTER_SLURM=%s does not hold Debian's Slurm: remove the folder, and run make bench", root)
	}
	s := &slurm{b: b, root: root, dir: b.TempDir(), calls: make(chan func()), ends: make(chan string, 10_000)}
	s.env = []string{
		fmt.Sprintf("PATH=%s/usr/bin:%[1]s/usr/sbin:%s", root, systemPath), "HOME=" + s.dir,
		"LD_LIBRARY_PATH=" + plugins[0] + ":" + filepath.Dir(plugins[0]), "SLURM_CONF=" + filepath.Join(s.dir, "slurm.conf"),
	}
	for name, text := range map[string]string{
		"slurm.conf":  strings.NewReplacer("@DIR@", s.dir, "@PLUGINS@", plugins[0]).Replace(slurmConf),
		"cgroup.conf": "CgroupPlugin=cgroup/v1\n", // that of v2 would look for systemd
		"munge.key":   rand.Text() + rand.Text(),
	} {
		must(b, os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o600))
	}
	s.readEnds()
	s.enterNetwork()
	s.startDaemons()
	s.staggerSchedulers()
	results.slurm = strings.TrimSpace(s.output("sinfo --version"))
	return s
}

func (s *slurm) readEnds() {
	path := filepath.Join(s.dir, "ends")
	must(s.b, unix.Mkfifo(path, 0o600))
	fifo, err := os.OpenFile(path, os.O_RDWR, 0)
	must(s.b, err)
	s.b.Cleanup(func() { fifo.Close() })
	go func() {
		for lines := bufio.NewScanner(fifo); lines.Scan(); {
			s.ends <- lines.Text()
		}
	}()
}

func (s *slurm) enterNetwork() {
	go func() {
		runtime.LockOSThread() // and never unlocked, so the thread ends with the goroutine
		for call := range s.calls {
			call()
		}
	}()
	s.b.Cleanup(func() { close(s.calls) })
	s.inside(func() error {
		if err := unix.Unshare(unix.CLONE_NEWNET | unix.CLONE_NEWUTS); err != nil {
			return fmt.Errorf("making a network for Slurm: %w", err)
		}
		return unix.Sethostname([]byte("localhost"))
	})
	// Slurm resolves no name on a host whose only address is 127.0.0.1.
	s.output("ip link set lo up && ip address add 127.0.0.2/8 dev lo")
}

func (s *slurm) startDaemons() {
	log, err := os.Create(filepath.Join(s.dir, "log"))
	must(s.b, err)
	defer log.Close()
	s.init = s.shell(slurmInit)
	s.init.Stdout, s.init.Stderr = log, log
	s.init.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID, Unshareflags: syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL}
	s.inside(s.init.Start)
	s.b.Cleanup(func() {
		_ = s.init.Process.Kill() // it may have exited already
		_ = s.init.Wait()         // it was killed
		if s.b.Failed() {
			s.b.Logf("log of Slurm:\n%s", readFile(log.Name()))
		}
	})
	eventually(s.b, "Slurm's node is idle", func() bool {
		if !alive(s.init.Process.Pid) {
			s.b.Fatal("Slurm has exited")
		}
		return s.output("sinfo --noheader --format=%T 2>&1 || true") == "idle\n"
	})
}

// Slurm's two schedulers each run once a second. They begin in step, which halves the pace of a chain, and drift apart only over
// minutes. Stopping the controller just after their turn delays the main one, which counts ten short sleeps, but not backfill.
func (s *slurm) staggerSchedulers() {
	s.output("sbatch --output=/dev/null --wrap=true")
	must(s.b, s.awaitEnds(1))
	daemons := s.daemons()
	for _, signal := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGCONT} {
		for _, pid := range daemons {
			_ = syscall.Kill(pid, signal) // the job's slurmstepd may have exited
		}
		time.Sleep(550 * time.Millisecond)
	}
}

func (s *slurm) inside(f func() error) {
	s.b.Helper()
	done := make(chan error)
	s.calls <- func() { done <- f() }
	must(s.b, <-done)
}

func (s *slurm) srun(args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(s.root, "usr/bin/srun"), args...)
	cmd.Dir, cmd.Env = s.dir, s.env
	return cmd
}

func (s *slurm) shell(script string) *exec.Cmd { return shell(script, s.dir, s.env) }

func (s *slurm) output(script string) string {
	s.b.Helper()
	var out []byte
	s.inside(func() (err error) {
		if out, err = s.shell(script).CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", script, err, out)
		}
		return nil
	})
	return string(out)
}

// turn times a command, and then the wait for so many jobs to end.
func (s *slurm) turn(jobs int, command func() *exec.Cmd) turn {
	if s == nil {
		return nil
	}
	return func() (d time.Duration) {
		s.inside(func() (err error) {
			d, err = timeCommand(command())
			return err
		})
		start := time.Now()
		must(s.b, s.awaitEnds(jobs))
		return d + time.Since(start)
	}
}

func (s *slurm) awaitEnds(jobs int) error {
	for range jobs {
		select {
		case end := <-s.ends:
			if !strings.Contains(end, " JobState=COMPLETED ") {
				return errors.New("a job of Slurm's did not succeed: " + end)
			}
		case <-time.After(patience):
			return errors.New("gave up waiting for Slurm's jobs")
		}
	}
	return nil
}

// daemons are munged, slurmctld with its helper, and slurmd.
func (s *slurm) daemons() (pids []int) {
	all, err := procfs.AllProcs()
	must(s.b, err)
	namespace := func(pid int) string {
		link, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/pid", pid))
		return link
	}
	for _, p := range all {
		if init := s.init.Process.Pid; p.PID != init && namespace(p.PID) == namespace(init) {
			pids = append(pids, p.PID)
		}
	}
	return pids
}
