package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/prometheus/procfs"
)

// These are the rows of the table that one node serves, beside the floor and Slurm.

// timeCommand reads no pipe and writes no file, so the time is the command's alone.
func timeCommand(cmd *exec.Cmd) (time.Duration, error) {
	time.Sleep(25 * time.Millisecond) // for whoever had the last turn to finish tidying up
	cmd.Stderr = os.Stderr
	start := time.Now()
	if err := cmd.Run(); err != nil {
		return 0, fmt.Errorf("%s: %w", cmd, err)
	}
	return time.Since(start), nil
}

func commandTurn(b *testing.B, command func() *exec.Cmd) turn {
	return func() time.Duration {
		d, err := timeCommand(command())
		must(b, err)
		return d
	}
}

func shell(script, dir string, env []string) *exec.Cmd {
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, env
	return cmd
}

// scriptTurn runs a script in which muster is the node's.
func scriptTurn(b *testing.B, n *node, script string) turn {
	return commandTurn(b, func() *exec.Cmd { return shell(script, n.dir, n.command(b.Context()).Env) })
}

// race fills a row with medians. With -short it takes a fifth of the rounds.
func (r row) race(b *testing.B, rounds int, floor, slurm, muster turn) {
	if testing.Short() {
		rounds /= 5
	}
	medians := inTurns(rounds*b.N, floor, slurm, muster)
	r.report(b, measured{floor: medians[0], slurm: medians[1], muster: medians[2]})
}

func BenchmarkRunTrue(b *testing.B) {
	n, s := benchNode(b), startSlurm(b)
	rowRun.race(b, 201,
		commandTurn(b, func() *exec.Cmd { return exec.Command("true") }),
		s.turn(0, func() *exec.Cmd { return s.srun("true") }),
		commandTurn(b, func() *exec.Cmd { return n.command(b.Context(), "run", "--", "true") }))
}

func BenchmarkArrayOf1000True(b *testing.B) {
	n, s := benchNode(b), startSlurm(b)
	rowArray.race(b, 5,
		scriptTurn(b, n, "seq 1000 | xargs -P2 -n1 true"),
		s.turn(1000, func() *exec.Cmd { return s.shell("sbatch --output=/dev/null --array=1-1000 --wrap=true") }),
		scriptTurn(b, n, `muster wait "$(muster submit --array 1-1000 -- true)"`))
}

func BenchmarkChainOf20(b *testing.B) {
	const others = "for _ in 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20; do "
	const sbatch = "sbatch --parsable --output=/dev/null --wrap=true"
	n, s := benchNode(b), startSlurm(b)
	rowChain.race(b, 5,
		scriptTurn(b, n, "/bin/true; "+others+"/bin/true; done"),
		s.turn(20, func() *exec.Cmd {
			return s.shell("id=$(" + sbatch + "); " + others + "id=$(" + sbatch + " --dependency=afterok:$id); done")
		}),
		scriptTurn(b, n, "id=$(muster submit -- true); "+others+"id=$(muster submit --after $id -- true); done; muster wait $id"))
}

// BenchmarkSubmissionsToSlurm holds its jobs, so that Slurm spends nothing on running them.
func BenchmarkSubmissionsToSlurm(b *testing.B) {
	const each = 200
	s := startSlurm(b)
	if s == nil {
		b.Skip(results.noSlurm)
	}
	script := fmt.Sprintf("for _ in $(seq %d); do sbatch --hold --wrap=true; done", each)
	median := inTurns(5, s.turn(0, func() *exec.Cmd { return s.shell(script) }))[0][0]
	rowSubmissions.report(b, measured{slurm: figures{perSecond(each / median.value)}})
}

// BenchmarkIdle looks at both when they have run a job, and have then been left alone for a while.
func BenchmarkIdle(b *testing.B) {
	const settle, span = 5 * time.Second, 20 * time.Second
	n, s := benchNode(b), startSlurm(b)
	n.ok("run", "--", "true")
	if s != nil {
		s.output("srun true")
	}
	time.Sleep(settle)
	// watch returns a function that gives the resident memory and the share of a CPU since, and notes the memory with shared pages counted once.
	watch := func(who string, pids ...int) func() figures {
		share := meter(b, pids...)
		return func() figures {
			cpu := cpuShare(share())
			var resident, proportional uint64
			for _, pid := range pids {
				p, err := procfs.NewProc(pid)
				must(b, err)
				sizes, err := p.ProcSMapsRollup()
				must(b, err)
				resident, proportional = resident+sizes.Rss, proportional+sizes.Pss
			}
			remark("idle "+who+": PSS, in which shared pages count once", figures{memory(int64(proportional))})
			return figures{memory(int64(resident)), cpu}
		}
	}
	procs, err := procfs.AllProcs()
	must(b, err)
	keeper := n.keeper()
	daemons := []int{n.agent.Process.Pid, keeper}
	for _, p := range procs {
		if stat, err := p.Stat(); err == nil && stat.PPID == keeper {
			daemons = append(daemons, p.PID)
		}
	}
	muster, slurm := watch("agent, keeper and starter", daemons...), func() figures { return nil }
	if s != nil {
		slurm = watch("slurmctld, slurmd and munged", s.daemons()...)
	}
	time.Sleep(span)
	rowIdle.report(b, measured{muster: muster(), slurm: slurm()})
}
