package consensus

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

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
	conn, err := dialTLS(ctx, dialTCP, addr, clientConfig(protoJoin, nil, func(chain []*x509.Certificate) error {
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
