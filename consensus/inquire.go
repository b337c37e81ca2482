package consensus

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"sync"
	"time"
)

// Leader asks the backup's full members, for at most five seconds, whether one of them leads the pool
// now. It returns that one's name, or "". A Restore on any host would take such a pool back in time.
func (b Backup) Leader(ctx context.Context) (string, error) {
	// It calls as a worker, whose word changes nothing.
	key := newKey()
	cert, err := b.ca.issue(record{ID: newID(), Key: publicKey(key), Rights: rights{Worker: true}}, time.Now(), time.Minute)
	if err != nil {
		return "", err
	}
	config := clientConfig(protoCall, []tls.Certificate{{Certificate: [][]byte{cert}, PrivateKey: key}}, func(chain []*x509.Certificate) error {
		_, err := verifyServer(chain[0], b.ca.cert)
		return err
	})
	ctx, cancel := context.WithTimeout(ctx, silenceLimit)
	defer cancel()
	var calls sync.WaitGroup
	found, lines := make(chan string, len(b.members)+1), make(chan struct{}, maxCalls)
	for _, m := range b.members {
		if m.Rights.Worker || m.Profile.Addr == "" {
			continue
		}
		lines <- struct{}{}
		calls.Go(func() {
			defer func() { <-lines }()
			if theirs := inquire(ctx, m.Profile.Addr, config); theirs.Leads {
				found <- theirs.Name
				cancel()
			}
		})
	}
	calls.Wait()
	found <- ""
	return <-found, nil
}

// inquire returns how a full member stands, which is zero if it does not answer.
func inquire(ctx context.Context, addr string, config *tls.Config) (theirs standing) {
	conn, err := dialTLS(ctx, dialTCP, addr, config)
	if err != nil {
		return theirs
	}
	defer hangUp(conn)
	defer context.AfterFunc(ctx, func() { hangUp(conn) })()
	if writeFrame(conn, standing{Version: formatVersion}) != nil || readFrame(conn, maxStanding, formatVersion, &theirs) != nil {
		return standing{}
	}
	return theirs
}

// PoolIn returns the id of the pool whose node a directory holds, or "" if it holds none that can be read.
func PoolIn(dir string) string {
	if id, _ := loadIdentity(dir); id != nil {
		return id.Pool
	}
	return ""
}
