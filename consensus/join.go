package consensus

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// Join enrols with the pool that token names, and makes cfg.Dir a node of it in place of whatever pool was there. A
// failure or a crash leaves the old pool as it was. No Node may be open on the directory.
//
// Join keeps trying until ctx ends, unless the pool refuses. If the directory already belongs to that pool, Join
// notes the token's addresses and succeeds, whether or not the token has expired. With another token than it last
// joined with, a node that knows it was removed enrols anew, and one that a Restore has forgotten enrols under its old id.
func Join(ctx context.Context, cfg Config, token string) error {
	t, err := parseToken(token)
	if err != nil {
		return err
	}
	if err := cfg.validate(); err != nil {
		return err
	}
	unlock, err := lockDir(cfg.Dir)
	if err != nil {
		return err
	}
	defer unlock()
	if member, err := belongs(ctx, cfg, t); member || err != nil {
		return err
	}
	err = enrol(ctx, cfg, t)
	if r, ok := errors.AsType[*refusal](err); ok && r.Code == refusedRemoved {
		// An earlier try was enrolled without hearing of it, and has been removed since. Its id is spent.
		if err := os.Remove(filepath.Join(cfg.Dir, applicantFile)); err != nil {
			return err
		}
		return enrol(ctx, cfg, t)
	}
	return err
}

// belongs reports whether cfg.Dir has no need to enrol with t as a new node.
func belongs(ctx context.Context, cfg Config, t token) (bool, error) {
	id, err := loadIdentity(cfg.Dir)
	if id == nil || id.Pool != t.Pool {
		return false, err
	}
	if id.Token == hashSecret(t.Secret) {
		return true, nil
	}
	known, err := openPeers(id.folder(cfg.Dir))
	if err != nil || known.get().Expelled {
		return false, err
	}
	// A newer token is how a node finds its pool again when every voter that it knew has moved.
	if err := known.update(func(p *peers) { p.addAddresses(t.Addrs...) }); err != nil {
		return true, err
	}
	switch p := known.get(); {
	case p.Unknown:
		err := enrolAgain(ctx, cfg, t, *id, known)
		if r, ok := errors.AsType[*refusal](err); ok && r.Code == refusedRemoved {
			return false, nil
		}
		return true, err
	case p.Reign.before(reign{t.Epoch, 1}) && t.Expires > time.Now().UnixMilli():
		// The node has yet to learn whether this epoch knows it. If this fails and it does not, Connect will say so.
		ctx, cancel := context.WithTimeout(ctx, silenceLimit)
		defer cancel()
		_ = enrolAgain(ctx, cfg, t, *id, known)
	}
	return true, nil
}

// enrolAgain enrols a node under the id and key that it has. Open then brings a full member over to the pool's epoch.
func enrolAgain(ctx context.Context, cfg Config, t token, id identity, known *peerStore) error {
	if _, err := id.credentials(); err != nil {
		return damaged(filepath.Join(cfg.Dir, identityFile), err)
	}
	a, err := id.apply(ctx, cfg, t)
	if err != nil {
		return err
	}
	// The epoch first, so that a worker that becomes a full member is sure to be given a log.
	if err := known.hear(a.Reign, a.Grant.News); err != nil {
		return err
	}
	return writeFile(filepath.Join(cfg.Dir, identityFile), id)
}

// applicant is stored before the pool hears of it, so that a retry after a lost answer is the same node again.
type applicant struct {
	Version int                `cbor:"1,keyasint"`
	Pool    string             `cbor:"2,keyasint"`
	ID      string             `cbor:"3,keyasint"`
	Key     ed25519.PrivateKey `cbor:"4,keyasint"`
}

func loadApplicant(dir, pool string) (applicant, error) {
	path := filepath.Join(dir, applicantFile)
	var a applicant
	if err := readFile(path, &a); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return a, err
	}
	if a.Pool == pool && checkID(a.ID) == nil && len(a.Key) == ed25519.PrivateKeySize {
		return a, nil
	}
	a = applicant{Version: formatVersion, Pool: pool, ID: newID(), Key: newKey()}
	return a, writeFile(path, a)
}

func enrol(ctx context.Context, cfg Config, t token) error {
	a, err := loadApplicant(cfg.Dir, t.Pool)
	if err != nil {
		return err
	}
	id := &identity{Version: formatVersion, Pool: t.Pool, ID: a.ID, Key: a.Key}
	granted, err := id.apply(ctx, cfg, t)
	if err != nil {
		return err
	}
	id.Epoch = granted.Reign.Epoch
	var known peers
	known.hear(granted.Reign, granted.Grant.News)
	if err := id.install(cfg.Dir, known, createLog); err != nil {
		return err
	}
	id.sweep(cfg.Dir)
	return nil
}

// apply has the pool enrol id's key, and fills in what the pool grants.
func (id *identity) apply(ctx context.Context, cfg Config, t token) (answer, error) {
	j := &joiner{token: t, strangers: map[string]bool{}, request: joinRequest{
		Version: formatVersion, Secret: t.Secret, UID: cfg.UID,
		Applicant: record{ID: id.ID, Key: publicKey(id.Key), Profile: cfg.profile("")},
	}}
	if err := search(ctx, t.Addrs, j.try, j.failed); j.answer.Grant == nil {
		return answer{}, j.explain(err)
	}
	id.Cert, id.CA, id.Rights, id.Token = j.answer.Grant.Cert, j.ca.Raw, j.answer.Grant.Rights, hashSecret(t.Secret)
	if _, err := id.credentials(); err != nil {
		return answer{}, fmt.Errorf("the pool sent a certificate that cannot be used: %w", err)
	}
	return j.answer, nil
}
