package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/muster/muster/internal/keeper/stage"
	"github.com/muster/muster/internal/wire"
)

// accountLife is how long a lookup, which may go to a directory server, serves further tasks.
const accountLife = 5 * time.Second

// noGroup is the group of a uid that has no account, unless the job names one.
const noGroup = 65534

// An account is a job's user as this node knows them.
type account struct {
	home string
	// identity is nil where the agent is not root, and its tasks are simply its own.
	identity *stage.User
}

// accounts looks users up, once for all the tasks that start at about the same time.
type accounts struct {
	recent sync.Map // accountKey to *lookup
}

type accountKey struct {
	name   string
	uid    uint32
	groups bool // whether to look those up too
}

type lookup struct {
	done   chan struct{}
	home   string
	groups []uint32 // the primary one first
	err    error
}

func (as *accounts) resolve(ctx context.Context, u wire.User) (account, error) {
	self := uint32(os.Geteuid())
	if self != 0 && u.UID != self {
		return account{}, fmt.Errorf("cannot run as %s (uid %d): this node's agent runs as uid %d; run the agent as root", u.Name, u.UID, self)
	}
	key := accountKey{u.Name, u.UID, self == 0 && len(u.Groups) == 0}
	entry, cached := as.recent.LoadOrStore(key, &lookup{done: make(chan struct{})})
	l := entry.(*lookup)
	if !cached {
		// A directory server may hang, and the lookup cannot be interrupted.
		go func() {
			l.err = l.find(key)
			time.AfterFunc(accountLife, func() { as.recent.Delete(key) })
			close(l.done)
		}()
	}
	select {
	case <-l.done:
	case <-ctx.Done():
		return account{}, ctx.Err()
	}
	if l.err != nil || self != 0 {
		return account{home: l.home}, l.err
	}
	groups := u.Groups
	if len(groups) == 0 {
		groups = l.groups
	}
	return account{l.home, &stage.User{UID: u.UID, GID: groups[0], Groups: groups}}, nil
}

func (l *lookup) find(key accountKey) error {
	uid := strconv.FormatUint(uint64(key.uid), 10)
	find := user.Lookup
	if key.name == uid {
		find = user.LookupId
	}
	found, err := find(key.name)
	switch {
	case errors.As(err, new(user.UnknownUserIdError)):
		l.home, l.groups = "/", []uint32{noGroup}
		return nil
	case errors.As(err, new(user.UnknownUserError)):
		return fmt.Errorf("user %s (uid %s) has no account on this node: add it, with that uid", key.name, uid)
	case err != nil:
		return fmt.Errorf("look up user %s: %w", key.name, err)
	case found.Uid != uid:
		return fmt.Errorf("user %s has uid %s in the job but %s on this node: give the user one uid on all nodes", key.name, uid, found.Uid)
	case found.Username != key.name && key.name == uid:
		return fmt.Errorf("uid %s has no account in the job but is %s on this node: give the user one name on all nodes", uid, found.Username)
	}
	l.home = found.HomeDir
	if !key.groups {
		return nil
	}
	others, err := found.GroupIds()
	if err != nil {
		return fmt.Errorf("look up the groups of user %s: %w", key.name, err)
	}
	for _, text := range append([]string{found.Gid}, others...) {
		gid, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return fmt.Errorf("look up the groups of user %s: %w", key.name, err)
		}
		if !slices.Contains(l.groups, uint32(gid)) {
			l.groups = append(l.groups, uint32(gid))
		}
	}
	return nil
}
