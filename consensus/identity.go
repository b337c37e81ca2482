package consensus

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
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
	// Epoch is the one in which the node's folder was made, and so that of its log.
	Epoch uint64 `cbor:"9,keyasint"`
}

func (id *identity) folder(dir string) string {
	return filepath.Join(dir, fmt.Sprint(nodeDirPrefix, id.ID, "-", id.Epoch))
}

// matches reports whether r is this node's record.
func (id *identity) matches(r record) bool {
	return r.ID == id.ID && len(id.Key) == ed25519.PrivateKeySize && publicKey(id.Key).Equal(r.Key)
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
	folder := id.folder(dir)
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

// replace is install for a directory whose contents are to be kept. It moves them into the folder asideName, and returns
// its path if there were any.
func (id *identity) replace(dir, asideName string, known peers, startLog func(folder string) error) (string, error) {
	aside, folder := filepath.Join(dir, asideName), id.folder(dir)
	if err := os.RemoveAll(folder); err != nil { // left by a try that crashed
		return "", err
	}
	old := nodeFolders(dir)
	if err := os.MkdirAll(aside, 0o700); err != nil {
		return "", err
	}
	// A second name, since a directory without an identity would found a new pool.
	err := os.Link(filepath.Join(dir, identityFile), filepath.Join(aside, identityFile))
	if err == nil || errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrExist) {
		if err = syncDir(aside); err == nil {
			err = id.install(dir, known, startLog)
		}
	}
	if err != nil {
		if now, _ := loadIdentity(dir); now == nil || now.folder(dir) != folder {
			os.RemoveAll(folder)
			os.RemoveAll(aside)
		}
		return "", err
	}
	// The change is made. A folder that cannot be moved stays where it is, and is in nobody's way.
	for _, path := range old {
		_ = os.Rename(path, filepath.Join(aside, filepath.Base(path)))
	}
	if os.Remove(aside) == nil { // it was empty
		return "", nil
	}
	return aside, nil
}

// sweep deletes what dir holds of earlier pools. Whatever it fails to delete is never read again.
func (id *identity) sweep(dir string) {
	os.Remove(filepath.Join(dir, applicantFile))
	os.RemoveAll(filepath.Join(dir, previousDir))
	for _, folder := range nodeFolders(dir) {
		if folder != id.folder(dir) {
			os.RemoveAll(folder)
		}
	}
}

// found makes cfg.Dir the only member of a new pool.
func found(cfg Config) (*identity, error) {
	id := &identity{Version: formatVersion, Pool: newID(), ID: newID(), Key: newKey(), Epoch: 1}
	now := time.Now()
	ca, err := newAuthority(id.Pool, now)
	if err != nil {
		return nil, err
	}
	self := record{ID: id.ID, Key: publicKey(id.Key), Profile: cfg.profile("")}
	id.CA = ca.cert.Raw
	if id.Cert, err = ca.issue(self, now, cfg.certLifetime()); err != nil {
		return nil, err
	}
	first := entry{Level: cfg.Level, Found: &founding{Epoch: id.Epoch, UID: cfg.UID, CAKey: ca.key, Founder: self}}
	err = id.install(cfg.Dir, peers{Voters: []voter{{ID: id.ID}}}, func(folder string) error {
		return bootstrapLog(folder, id.ID, first)
	})
	return id, err
}
