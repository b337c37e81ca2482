package cgroup

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"time"

	systemd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
)

// systemdTimeout is D-Bus's customary limit for one call.
const systemdTimeout = 25 * time.Second

// underSystemd is the test that sd_booted(3) documents.
func underSystemd() bool { return exists("/run/systemd/system", ".") }

// enterScope has systemd move the keeper to a delegated scope, and returns the
// scope's cgroup. The agent's own service will not do, even with Delegate=yes:
// while tasks live beneath it, a restart fails with status 219/CGROUP.
func (ms mounts) enterScope(name string, keeper int, own string) (string, error) {
	unit := "muster-" + strings.TrimPrefix(name, "muster-") + ".scope"
	if filepath.Base(own) == unit {
		return own, nil // An earlier Open got this far.
	}
	ctx, cancel := context.WithTimeout(context.Background(), systemdTimeout)
	defer cancel()
	conn, err := connect(ctx)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	if err := startOrJoin(ctx, conn, unit, keeper); err != nil {
		return "", fmt.Errorf("move process %d to systemd unit %s: %w: see the unit's journal", keeper, unit, err)
	}
	now, err := ms.locate(keeper)
	if err != nil {
		return "", err
	}
	scope := strings.TrimSuffix(now.Unified, "/"+leafName)
	if filepath.Base(scope) != unit {
		return "", fmt.Errorf("systemd left process %d in %q instead of moving it to %s: see the unit's journal", keeper, now.Unified, unit)
	}
	return scope, nil
}

func connect(ctx context.Context) (*systemd.Conn, error) {
	uid := os.Geteuid()
	if uid == 0 {
		conn, err := systemd.NewWithContext(ctx)
		if err != nil {
			return nil, fmt.Errorf("connect to systemd: %w: check that systemctl works here", err)
		}
		return conn, nil
	}
	// The library's user connection believes the environment, which su leaves
	// pointing at another user's bus, and failing that launches a bus.
	address := fmt.Sprintf("unix:path=/run/user/%d/bus", uid)
	conn, err := systemd.NewConnection(func() (*dbus.Conn, error) {
		return dbus.Connect(address, dbus.WithContext(ctx))
	})
	if err != nil {
		return nil, fmt.Errorf(`connect to the systemd of user %d: %w: run as root, or start it with "loginctl enable-linger %d"`, uid, err, uid)
	}
	return conn, nil
}

// startOrJoin starts the scope around the keeper. It exists already if tasks
// have outlived an earlier keeper, and then the new one joins them.
func startOrJoin(ctx context.Context, conn *systemd.Conn, unit string, keeper int) error {
	// The last of those tasks may end, and the scope with it, between the calls.
	for attempt := 1; ; attempt++ {
		err := startScope(ctx, conn, unit, keeper)
		var refusal dbus.Error
		if !errors.As(err, &refusal) || refusal.Name != "org.freedesktop.systemd1.UnitExists" {
			return err
		}
		err = conn.AttachProcessesToUnit(ctx, unit, "/"+leafName, []uint32{uint32(keeper)})
		if err == nil || attempt == 5 {
			return err
		}
		time.Sleep(time.Duration(attempt) * 20 * time.Millisecond)
	}
}

func startScope(ctx context.Context, conn *systemd.Conn, unit string, keeper int) error {
	done := make(chan string, 1)
	_, err := conn.StartTransientUnitContext(ctx, unit, "fail", []systemd.Property{
		systemd.PropDescription("muster tasks"),
		systemd.PropPids(uint32(keeper)),
		// Delegation also keeps systemd from stopping the scope at an OOM kill.
		{Name: "Delegate", Value: dbus.MakeVariant(true)},
		// The default is meant for one service, not for all the work of a host.
		{Name: "TasksMax", Value: dbus.MakeVariant(uint64(math.MaxUint64))},
		// A failed scope would keep the name taken.
		{Name: "CollectMode", Value: dbus.MakeVariant("inactive-or-failed")},
	}, done)
	if err != nil {
		return err
	}
	select {
	case result := <-done:
		if result != "done" {
			return fmt.Errorf("its start job ended as %q", result)
		}
		return nil
	case <-ctx.Done():
		return fmt.Errorf("it did not start within %v", systemdTimeout)
	}
}
