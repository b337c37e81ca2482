package server

import (
	"errors"
	"fmt"
	"os/user"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/state"
)

// learnGroups looks up the groups of some jobs' owners, if the pool or an object that is about to be applied
// names any group. A directory server may be slow, so this comes before the leader's loop.
func (c *call) learnGroups(applied []api.AnyObject, owners ...state.User) (err error) {
	if len(owners) == 0 || !poolNamesGroup(c.leader.Store.View()) && !slices.ContainsFunc(applied, namesGroup) {
		return nil
	}
	c.groups = map[string][]string{}
	for _, owner := range owners {
		if _, known := c.groups[owner.Name]; known {
			continue
		}
		if owner.Is(c.caller.user()) { // a job has the groups that its owner had at the time
			owner = c.caller.user()
		}
		if c.groups[owner.Name], err = groupNames(owner); err != nil {
			return fmt.Errorf("cannot look up the groups of %s on the leader's host: %w", owner.Name, err)
		}
	}
	return nil
}

func hasGroup(users []string) bool {
	return slices.ContainsFunc(users, func(name string) bool { return strings.HasPrefix(name, "@") })
}

func poolNamesGroup(s *state.State) bool {
	for q := range s.Queues() {
		if hasGroup(q.Rules.Users) {
			return true
		}
	}
	for r := range s.Reservations() {
		if hasGroup(r.Users) {
			return true
		}
	}
	return slices.ContainsFunc(s.Policy.Routes, func(r state.Route) bool { return r.Group != "" })
}

func namesGroup(o api.AnyObject) bool {
	switch o := o.Object.(type) {
	case *api.Queue:
		return hasGroup(o.Users)
	case *api.Reservation:
		return hasGroup(o.For.Users)
	case *api.Workflow: // its steps are admitted when they run, by queues that may name a group by then
		return true
	case *api.Policy:
		return slices.ContainsFunc(o.Routes, func(r api.Route) bool { return r.Group != "" })
	}
	return false
}

// groupNames names a user's groups as this host does, and by its number one that has no name.
func groupNames(u state.User) ([]string, error) {
	groups, err := groupIDs(u)
	if err != nil {
		return nil, err
	}
	for i, gid := range groups {
		g, err := user.LookupGroupId(gid)
		if err == nil {
			groups[i] = g.Name
		} else if _, unknown := errors.AsType[user.UnknownGroupIdError](err); !unknown {
			return nil, err
		}
	}
	return groups, nil
}

// groupIDs falls back on the account's. It goes by the name, which is all that a worker's token vouches for.
func groupIDs(u state.User) (gids []string, err error) {
	for _, gid := range u.Groups {
		gids = append(gids, strconv.FormatUint(uint64(gid), 10))
	}
	if len(gids) > 0 {
		return gids, nil
	}
	account, err := user.Lookup(u.Name)
	if _, unknown := errors.AsType[user.UnknownUserError](err); unknown {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return account.GroupIds()
}
