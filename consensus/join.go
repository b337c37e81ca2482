package consensus

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

// Join enrols with the pool that token names, and makes cfg.Dir a node of it in place of whatever pool was there. A
// failure or a crash leaves the old pool as it was. No Node may be open on the directory.
//
// Join keeps trying until ctx ends, unless the pool refuses. If the directory already belongs to that pool, Join
// contacts nobody and succeeds, whether or not the token has expired; only a node that knows it was removed enrols
// anew, and only with another token than it first joined with.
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
	if member, err := belongs(cfg.Dir, t); member || err != nil {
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

// belongs reports whether dir has no need to enrol with t.
func belongs(dir string, t token) (bool, error) {
	id, err := loadIdentity(dir)
	if id == nil || id.Pool != t.Pool {
		return false, err
	}
	if id.Token == hashSecret(t.Secret) {
		return true, nil
	}
	known, err := openPeers(nodeDir(dir, id.ID))
	if err != nil || known.get().Expelled {
		return false, err
	}
	// A newer token is how a node finds its pool again when every voter that it knew has moved.
	return true, known.update(func(p *peers) {
		for _, addr := range t.Addrs {
			if !slices.ContainsFunc(p.Voters, func(v voter) bool { return v.Addr == addr }) {
				p.Voters = append(slices.Clip(p.Voters), voter{Addr: addr})
			}
		}
	})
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
	j := &joiner{token: t, strangers: map[string]bool{}, request: joinRequest{
		Version: formatVersion, Secret: t.Secret, UID: cfg.UID,
		Applicant: record{ID: a.ID, Key: publicKey(a.Key), Profile: cfg.profile("")},
	}}
	if err := search(ctx, t.Addrs, j.try, j.failed); j.answer.Grant == nil {
		return j.explain(err)
	}
	g := j.answer.Grant
	id := &identity{
		Version: formatVersion, Pool: t.Pool, ID: a.ID, Key: a.Key, Cert: g.Cert, CA: j.ca.Raw,
		Rights: g.Rights, Token: hashSecret(t.Secret),
	}
	if _, err := id.credentials(); err != nil {
		return fmt.Errorf("the pool sent a certificate that cannot be used: %w", err)
	}
	known := peers{Reign: j.answer.Reign, Voters: g.News.Voters, Removed: g.News.Removed}
	if err := id.install(cfg.Dir, known, createLog); err != nil {
		return err
	}
	id.sweep(cfg.Dir)
	return nil
}

// joiner is one search for a leader to enrol with.
type joiner struct {
	token   token
	request joinRequest

	mu sync.Mutex
	// strangers are the addresses at which another pool answers.
	strangers map[string]bool
	lastErr   error
	answer    answer
	ca        *x509.Certificate
}

var errOtherPool = errors.New("another pool answers there")

func (j *joiner) try(ctx context.Context, addr string, learn func([]string)) error {
	var ca *x509.Certificate
	// The handshake fails unless the pin matches, so the secret goes to nobody else.
	conn, err := dialTLS(ctx, addr, clientConfig(protoJoin, nil, func(chain []*x509.Certificate) error {
		if ca = chain[len(chain)-1]; !bytes.Equal(digest(ca.RawSubjectPublicKeyInfo), j.token.Pin) {
			return errOtherPool
		}
		_, err := verifyServer(chain[0], ca)
		if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
			return refuse(refusedRequest, "the certificate of %s is not valid now (%s): check this host's clock", addr, invalid.Detail)
		}
		return err
	}))
	if errors.Is(err, errOtherPool) && j.allStrangers(addr) {
		return refuse(refusedRequest, "the join token is for pool %s, but another pool answers at %s: make a new token on the pool that you mean", j.token.Pool, addr)
	} else if err != nil {
		return err
	}
	defer hangUp(conn)
	defer context.AfterFunc(ctx, func() { hangUp(conn) })()

	if err := writeFrame(conn, j.request); err != nil {
		return err
	}
	var a answer
	if err := readFrame(watch(conn), maxAnswer, formatVersion, &a); err != nil {
		return err
	}
	switch {
	case a.Refusal != nil:
		return a.Refusal
	case a.Grant == nil:
		learn(a.Try)
		return errors.New("that node does not lead the pool")
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.answer, j.ca = a, ca
	return nil
}

// allStrangers notes that another pool answers at addr, and reports whether that is so at all of the token's addresses.
func (j *joiner) allStrangers(addr string) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.strangers[addr] = true
	return !slices.ContainsFunc(j.token.Addrs, func(a string) bool { return !j.strangers[a] })
}

func (j *joiner) failed(err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lastErr = err
}

// explain words the error that ended the search.
func (j *joiner) explain(err error) error {
	r, refused := errors.AsType[*refusal](err)
	expiry := time.UnixMilli(j.token.Expires)
	switch {
	case refused && r.Code == refusedToken && !expiry.After(time.Now()):
		return fmt.Errorf("the join token expired at %s: make a new one on a node of the pool", expiry.Format(time.RFC3339))
	case refused:
		return r
	case j.lastErr != nil:
		err = fmt.Errorf("%w; last, %w", err, j.lastErr)
	}
	return fmt.Errorf("found no leader of pool %s at %v (%w): check that it runs, and that this host can reach its pool port", j.token.Pool, j.token.Addrs, err)
}
