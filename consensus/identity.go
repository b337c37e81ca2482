package consensus

import (
	"crypto/ed25519"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// identity is who this node is and to which pool it belongs.
type identity struct {
	Version int                `cbor:"1,keyasint"`
	Pool    string             `cbor:"2,keyasint"`
	ID      string             `cbor:"3,keyasint"`
	Key     ed25519.PrivateKey `cbor:"4,keyasint"`
	Cert    []byte             `cbor:"5,keyasint"`
	CA      []byte             `cbor:"6,keyasint"`
	Rights  rights             `cbor:"7,keyasint"`
	// Token is the hash of the secret that the node joined with.
	Token string `cbor:"8,keyasint,omitempty"`
}

// loadIdentity returns nil if dir belongs to no pool.
func loadIdentity(dir string) (*identity, error) {
	id := new(identity)
	if err := readFile(filepath.Join(dir, identityFile), id); err != nil {
		if errors.Is(err, fs.ErrNotExist) {
			return nil, nil
		}
		return nil, err
	}
	return id, nil
}

// install makes id the identity of dir. The node's folder is complete before the identity names it, so a crash leaves
// either the old pool or the new one. startLog is called for a full member.
func (id *identity) install(dir string, known peers, startLog func(folder string) error) error {
	folder := nodeDir(dir, id.ID)
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	if !id.Rights.Worker {
		if err := startLog(folder); err != nil {
			return err
		}
	}
	known.Version = formatVersion
	if err := writeFile(filepath.Join(folder, peersFile), known); err != nil {
		return err
	}
	if err := syncDir(dir); err != nil {
		return err
	}
	return writeFile(filepath.Join(dir, identityFile), id)
}

// sweep deletes what dir holds of earlier pools. Whatever it fails to delete is never read again.
func (id *identity) sweep(dir string) {
	os.Remove(filepath.Join(dir, applicantFile))
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if other, ok := strings.CutPrefix(e.Name(), nodeDirPrefix); ok && other != id.ID {
			os.RemoveAll(nodeDir(dir, other))
		}
	}
}

// found makes cfg.Dir the only member of a new pool.
func found(cfg Config) (*identity, error) {
	id := &identity{Version: formatVersion, Pool: newID(), ID: newID(), Key: newKey()}
	now := time.Now()
	ca, err := newAuthority(id.Pool, now)
	if err != nil {
		return nil, err
	}
	self := record{ID: id.ID, Key: publicKey(id.Key), Profile: cfg.profile("")}
	id.CA = ca.cert.Raw
	if id.Cert, err = ca.issue(self, now); err != nil {
		return nil, err
	}
	first := entry{Level: cfg.Level, Found: &founding{Epoch: 1, UID: cfg.UID, CAKey: ca.key, Founder: self}}
	err = id.install(cfg.Dir, peers{Voters: []voter{{ID: id.ID}}}, func(folder string) error {
		return bootstrapLog(folder, id.ID, first)
	})
	return id, err
}
