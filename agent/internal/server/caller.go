package server

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"os/user"
	"slices"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/api"
	"github.com/muster/muster/consensus"
	"github.com/muster/muster/internal/state"
)

const adminGroup = "muster-admin"

// caller is who made a request. A node that forwards one sends this along as JSON.
type caller struct {
	Name   string   `json:"name"`
	UID    uint32   `json:"uid"`
	Groups []uint32 `json:"groups,omitempty"`
	Admin  bool     `json:"admin,omitempty"`
	// Unlisted is set where the node that forwarded the request may not speak for the user.
	Unlisted bool `json:"-"`
	// ViaWorker explains a missing Admin.
	ViaWorker bool `json:"-"`
}

func (c caller) user() state.User { return state.User{Name: c.Name, UID: c.UID, Groups: c.Groups} }

// owns reports whether the caller may see a job's secrets and change it.
func (c caller) owns(j *state.Job) bool { return c.actsFor(j.Owner) }

func (c caller) actsFor(owner state.User) bool { return c.Admin || !c.Unlisted && owner.Is(c.user()) }

func (c caller) needOwner(j *state.Job) error {
	if c.owns(j) {
		return nil
	}
	what := "job " + j.ID.String()
	if j.Spec.Service != "" {
		what = "service " + j.Spec.Service
	}
	return belongsTo(what, j.Owner)
}

func (c caller) needWorkflow(w *state.Workflow) error {
	if owner := w.Wanted().Owner; !c.actsFor(owner) {
		return belongsTo("workflow "+w.Name, owner)
	}
	return nil
}

func belongsTo(what string, owner state.User) error {
	return api.Forbidden.Errorf("permission denied: %s belongs to %s (uid %d), and only they and admins may do this", what, owner.Name, owner.UID)
}

// successor is who an object is to run as when the caller replaces it: an admin must name
// another user to change that. user is what the manifest says, and named who a job with that would run as.
func (c caller) successor(old state.User, user string, named state.User) state.User {
	if !old.Is(c.user()) && (user == "" || old.Is(named)) {
		return old
	}
	return named
}

func (c caller) needAdmin(toDo string) error {
	switch {
	case c.Admin:
		return nil
	case c.ViaWorker:
		return api.Forbidden.Errorf("permission denied: only admins may %s, and a worker speaks for no admin: use a full member's socket", toDo)
	}
	return api.Forbidden.Errorf("permission denied: only admins may %s: root, the agent's own user, and group %s", toDo, adminGroup)
}

// vouchedBy cuts a forwarded caller down to what the node that sent it may claim.
func (c caller) vouchedBy(m consensus.Member) caller {
	if !m.Worker {
		return c
	}
	// Groups are rights too, so the node that runs the task looks them up for itself.
	return caller{Name: c.Name, UID: c.UID, ViaWorker: true, Unlisted: c.UID == 0 || !slices.Contains(m.Users, c.Name)}
}

// identify asks the kernel who is at the other end of the socket.
func identify(conn net.Conn) (caller, error) {
	unixConn, ok := conn.(*net.UnixConn)
	if !ok {
		return caller{}, errors.New("the caller is not on a Unix socket")
	}
	raw, err := unixConn.SyscallConn()
	if err != nil {
		return caller{}, err
	}
	var cred *unix.Ucred
	var groups []uint32
	var errCred, errGroups error
	err = raw.Control(func(fd uintptr) {
		cred, errCred = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
		groups, errGroups = peerGroups(fd)
	})
	if err := cmp.Or(err, errCred, errGroups); err != nil {
		return caller{}, fmt.Errorf("cannot tell who is calling: %w", err)
	}
	c := caller{UID: cred.Uid, Groups: append([]uint32{cred.Gid}, groups...)}
	if c.Name, err = UserName(cred.Uid); err != nil {
		return caller{}, err
	}
	c.Admin = c.UID == 0 || int(c.UID) == os.Geteuid() || inAdminGroup(c.Groups)
	return c, nil
}

// peerGroups reads SO_PEERGROUPS, for which x/sys has no call.
func peerGroups(fd uintptr) ([]uint32, error) {
	const gidSize = 4
	for groups := make([]uint32, 64); ; {
		size := uint32(len(groups) * gidSize)
		_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, fd, unix.SOL_SOCKET, unix.SO_PEERGROUPS,
			uintptr(unsafe.Pointer(&groups[0])), uintptr(unsafe.Pointer(&size)), 0)
		switch errno {
		case 0:
			return groups[:size/gidSize], nil
		case unix.ERANGE: // size now says how much is needed
			groups = make([]uint32, size/gidSize)
		default:
			return nil, errno
		}
	}
}

func inAdminGroup(groups []uint32) bool {
	g, err := user.LookupGroup(adminGroup)
	return err == nil && slices.ContainsFunc(groups, func(gid uint32) bool { return strconv.FormatUint(uint64(gid), 10) == g.Gid })
}

// UserName is the name of a uid's account, or its number if it has none.
func UserName(uid uint32) (string, error) {
	number := strconv.FormatUint(uint64(uid), 10)
	u, err := user.LookupId(number)
	if _, unknown := errors.AsType[user.UnknownUserIdError](err); unknown {
		return number, nil
	} else if err != nil {
		return "", fmt.Errorf("cannot look up uid %d: %w", uid, err)
	}
	return u.Username, nil
}

// ownerOf is who a job is to run as that names a user, or none.
func (c caller) ownerOf(named string) (state.User, error) {
	if named == "" || named == c.Name {
		return c.user(), nil
	}
	if err := c.needAdmin("submit a job as another user"); err != nil {
		return state.User{}, err
	}
	number := named
	if u, err := user.Lookup(named); err == nil {
		number = u.Uid
	}
	uid, err := strconv.ParseUint(number, 10, 32)
	if err != nil || uid == math.MaxUint32 {
		return state.User{}, api.Invalid.Errorf("user %q has no account on the leader's host", named)
	}
	name, err := UserName(uint32(uid))
	return state.User{Name: name, UID: uint32(uid)}, err
}
