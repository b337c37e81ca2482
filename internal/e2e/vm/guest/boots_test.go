//go:build vm

package guest

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/muster/muster/api"
)

const editedConfig = "labels: {zone: edited}\n"

func TestFirstBoot(t *testing.T) {
	step(t, "install", testInstall)
	step(t, "users", testUsers)

	var w *witness
	step(t, "pin", func(t *testing.T) { w = startWitness(t) })
	for _, s := range []struct {
		name string
		do   func(*testing.T, *witness)
	}{
		{"daemon-reload", func(t *testing.T, _ *witness) { run(t, "systemctl", "daemon-reload") }},
		{"reload", testReload},
		{"restart", testRestart},
		{"stop", testStop},
		{"watchdog", testWatchdog},
		{"upgrade", testUpgrade},
	} {
		step(t, s.name, func(t *testing.T) {
			s.do(t, w)
			equal(t, "the service", service(t, "ActiveState"), "active")
			w.check(t)
		})
	}
	step(t, "end", func(t *testing.T) {
		must(t, w.pipe.Close())
		_, err := try("muster", "wait", w.id)
		contains(t, fmt.Sprint(err), fmt.Sprintf("exit status %d", witnessExit))
		w.checkOutput(t)
	})
	step(t, "leave-running", func(t *testing.T) {
		// It takes its time to save its work, says so, and would pass for a success.
		once := submit(t, `trap 'sleep 1; echo saving && echo saved >~/saved; exit 0' TERM; echo begun; sleep 1d & wait`, "--name", "once", "--cpus", "0.1")
		eventually(t, "the trap is set", func() bool { return run(t, "muster", "logs", once) == "begun" })
		submit(t, `[ "$MUSTER_ATTEMPT" = 2 ] || sleep 1d`, "--name", "again", "--cpus", "0.1", "--retries", "1", "--retry-on", "lost", "--retry-delay", "1s")
	})
}

func testInstall(t *testing.T) {
	install(t, oldVersion)
	equal(t, "the service", service(t, "ActiveState"), "active")
	equal(t, "the unit", service(t, "UnitFileState"), "enabled")
	eventually(t, "the journal has the agent's lines", func() bool { return journal(t, "--identifier=muster", "--priority=info..info") != "" })
	equal(t, "warnings, such as systemd's about the units", journal(t, "--priority=warning"), "")
	status := node(t).Status
	equal(t, "the agent's version", status.Version, oldVersion)
	equal(t, "what is not enforced", strings.Join(status.Unenforced, ","), "")
}

func testUsers(t *testing.T) {
	run(t, "useradd", "--create-home", "ada")
	run(t, "useradd", "--groups", "muster-admin", "bob")
	// The task inherits none of the service's privileges, and no sandbox.
	got := run(t, as("ada", "muster", "run", "--mem", "64M", "--", "sh", "-c",
		`echo $(id -un) $(ulimit -n) $(cat /proc/self/oom_score_adj) $(grep -E 'NoNewPrivs|SigIgn' /proc/self/status) "$NOTIFY_SOCKET"`)...)
	equal(t, "the task", got, "ada 1024 0 SigIgn: 0000000000000000 NoNewPrivs: 0")
	equal(t, "an admin gets a token", run(t, as("bob", "muster", "token")...) != "", true)
	_, err := try(as("ada", "muster", "token")...)
	contains(t, fmt.Sprint(err), "only admins")
	_, err = try(as("ada", "cat", configPath)...)
	contains(t, fmt.Sprint(err), "Permission denied")
}

func testReload(t *testing.T, _ *witness) {
	agent := service(t, "MainPID")
	write(t, configPath, "lables: {zone: a}\n")
	if _, err := try("systemctl", "reload", "muster"); err == nil {
		t.Error("the reload of a bad file succeeded")
	}
	eventually(t, "the journal names the mistake", func() bool { return strings.Contains(journal(t), "lables") })

	write(t, configPath, editedConfig)
	run(t, "systemctl", "reload", "muster")
	eventually(t, "the node has its new label", func() bool { return node(t).Labels["zone"] == "edited" })
	equal(t, "the agent's pid", service(t, "MainPID"), agent)
}

func testRestart(t *testing.T, _ *witness) {
	agent := service(t, "MainPID")
	run(t, "systemctl", "restart", "muster")
	equal(t, "the agent is new", service(t, "MainPID") != agent, true)
}

func testStop(t *testing.T, w *witness) {
	run(t, "systemctl", "stop", "muster")
	equal(t, "the result of stopping", service(t, "Result"), "success")
	run(t, "systemctl", "daemon-reload")
	run(t, "test", "-d", "/run/muster")
	w.say(t)
	run(t, "systemctl", "start", "muster")
}

func testWatchdog(t *testing.T, _ *witness) {
	const dropIns = "/run/systemd/system/muster.service.d"
	must(t, os.Mkdir(dropIns, 0o755))
	write(t, dropIns+"/watchdog.conf", "[Service]\nWatchdogSec=10s\nRestartSec=0\n")
	run(t, "systemctl", "daemon-reload")
	run(t, "systemctl", "restart", "muster")
	first := service(t, "WatchdogTimestampMonotonic")
	eventually(t, "the agent feeds the watchdog", func() bool { return service(t, "WatchdogTimestampMonotonic") != first })

	agent := service(t, "MainPID")
	run(t, "sh", "-c", "kill -STOP "+agent)
	eventually(t, "another agent runs", func() bool { return service(t, "MainPID") != agent && service(t, "ActiveState") == "active" })
	contains(t, journal(t), "Watchdog timeout")
	must(t, os.RemoveAll(dropIns)) // The upgrade's daemon-reload sees that.
}

func testUpgrade(t *testing.T, w *witness) {
	install(t, newVersion)
	eventually(t, "the agent is the new version", func() bool { return node(t).Status.Version == newVersion })
	eventually(t, "the keeper runs the new binary", func() bool {
		binary, err := os.Readlink("/proc/" + w.at.keeper + "/exe")
		must(t, err)
		return binary == "/usr/bin/muster"
	})
	equal(t, "the settings", read(t, configPath), strings.TrimSpace(editedConfig))
}

func TestSecondBoot(t *testing.T) {
	// Jobs 1 to 4 are the first boot's.
	const witness, once, again = "2", "3", "4"
	step(t, "reboot", func(t *testing.T) {
		equal(t, "the service", service(t, "ActiveState"), "active")
		run(t, "muster", "wait", "--timeout", patience.String(), again)
		equal(t, "the attempts of the job with retries", outcomes(t, again), "failed/lost succeeded/")
		equal(t, "the attempts of the job without", outcomes(t, once), "failed/lost")
		equal(t, "what a task did on SIGTERM", read(t, "/home/ada/saved"), "saved")
		contains(t, run(t, "muster", "logs", witness), "TestFirstBoot/upgrade")
		if last := run(t, "journalctl", "--boot=-1", "--output=cat", "--unit=muster*"); strings.Contains(last, "timed out") {
			t.Errorf("the shutdown was held up:\n%s", last)
		}
	})
	step(t, "dead-keeper", func(t *testing.T) {
		// On v2 the task keeps the scope alive, so the next keeper has to join that.
		id := submit(t, "exec sleep 1d")
		keeper := status(t, attempts(t, id)[0].PID, "PPid")
		run(t, "sh", "-c", "kill -KILL "+keeper)
		eventually(t, "the task is lost", func() bool { return outcomes(t, id) == "failed/lost" })
		contains(t, run(t, "muster", "run", "--", "cat", "/proc/self/cgroup"), "/muster-")
	})
	step(t, "upgrade-while-stopped", func(t *testing.T) {
		run(t, "systemctl", "stop", "muster")
		if deb {
			install(t, newVersion)
		} else {
			run(t, "rpm", "--upgrade", "--oldpackage", "--nodeps", "/packages/"+oldVersion+".rpm")
		}
		equal(t, "the service", service(t, "ActiveState"), "inactive")
		run(t, "systemctl", "start", "muster")
	})
	step(t, "remove", func(t *testing.T) {
		id := submit(t, "exec sleep 1d")
		task, agent := attempts(t, id)[0], service(t, "MainPID")
		remove(t)
		equal(t, "the unit", service(t, "LoadState"), "not-found")
		run(t, "test", "!", "-e", "/proc/"+agent)
		install(t, newVersion)
		equal(t, "the service", service(t, "ActiveState"), "active")
		equal(t, "the task's pid", attempts(t, id)[0].PID, task.PID)
		equal(t, "the task's state", attempts(t, id)[0].State, api.Running)
		run(t, "muster", "cancel", id)
	})
	if !deb {
		return
	}
	step(t, "purge", func(t *testing.T) {
		contains(t, run(t, "dpkg", "--purge", "muster"), "/var/lib/muster")
		write(t, "/usr/sbin/policy-rc.d", "#!/bin/sh\nexit 101\n")
		install(t, newVersion)
		equal(t, "the service that policy-rc.d forbids", service(t, "ActiveState"), "inactive")
		equal(t, "the unit", service(t, "UnitFileState"), "enabled")
		run(t, "systemctl", "start", "muster")
		equal(t, "an old job", outcomes(t, witness), "failed/exit")
		contains(t, run(t, "muster", "logs", witness), "TestFirstBoot/upgrade")
	})
}

func outcomes(t *testing.T, id string) string {
	var words []string
	for _, a := range attempts(t, id) {
		words = append(words, fmt.Sprintf("%s/%s", a.State, a.Reason))
	}
	return strings.Join(words, " ")
}
