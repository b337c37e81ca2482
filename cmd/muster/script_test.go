package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/muster/muster/internal/keeper"
)

func TestMain(m *testing.M) {
	// The keeper is this binary under whatever name the agent gives it.
	if len(os.Args) > 1 && os.Args[1] == keeper.Command {
		main()
	}
	// Under the race detector each command would otherwise sleep for a second as it exits.
	os.Setenv("GORACE", "atexit_sleep_ms=0 "+os.Getenv("GORACE"))
	testscript.Main(m, map[string]func(){"muster": main})
}

// TestAlone runs the scripts that need no agent.
func TestAlone(t *testing.T) {
	runScripts(t, "testdata/alone", func(env *testscript.Env) error {
		env.Setenv("MUSTER_SOCKET", filepath.Join(env.WorkDir, "none"))
		return nil
	})
}

// TestPool runs scripts that each get an agent of their own, and the manual's examples in examples/.
func TestPool(t *testing.T) {
	runScripts(t, "testdata/pool", func(env *testscript.Env) error {
		if err := os.CopyFS(filepath.Join(env.WorkDir, "examples"), os.DirFS("../../docs/examples")); err != nil {
			return err
		}
		pool, err := startPool()
		if err != nil {
			return err
		}
		env.Setenv("MUSTER_SOCKET", pool.socket)
		env.Defer(func() {
			log := pool.log()
			if err := pool.stop(); err != nil {
				t.Errorf("stop the agent of %s: %v\n%s", env.WorkDir, err, log)
			}
		})
		return nil
	})
}

func runScripts(t *testing.T, dir string, setup func(*testscript.Env) error) {
	testscript.Run(t, testscript.Params{
		Dir: dir, Setup: setup, RequireExplicitExec: true,
		Condition: func(name string) (bool, error) {
			if name != "root" {
				return false, fmt.Errorf("there is no condition %q", name)
			}
			return os.Geteuid() == 0, nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "until": until},
	})
}

// exits is "exits STATUS COMMAND...": exec, for a command that must end with that status.
func exits(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) < 2 {
		ts.Fatalf("usage: exits STATUS COMMAND...")
	}
	status := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status, err = exit.ExitCode(), nil
	}
	ts.Check(err)
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}

// until is "until REGEXP COMMAND...": exec, again and again until stdout matches.
func until(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) < 2 {
		ts.Fatalf("usage: until REGEXP COMMAND...")
	}
	want, err := regexp.Compile("(?m)" + args[0])
	ts.Check(err)
	ts.Check(await(func() error {
		cmd := exec.Command(args[1], args[2:]...)
		cmd.Dir, cmd.Env = ts.MkAbs("."), append(os.Environ(), "MUSTER_SOCKET="+ts.Getenv("MUSTER_SOCKET"))
		if out, err := cmd.Output(); !want.Match(out) {
			return errors.Join(fmt.Errorf("no match for %s in:\n%s", args[0], out), err)
		}
		return nil
	}))
}
