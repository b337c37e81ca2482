package consensus

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"net"
	"slices"
	"strings"
	"time"
)

const (
	tokenPrefix = "muster_"
	secretBytes = 16
	// maxTokenLen is room for more voters than a pool has, with the longest of addresses.
	maxTokenLen = 4 << 10
)

var tokenEncoding = base64.RawURLEncoding.Strict()

// token is written as tokenPrefix, then base64 of its CBOR and a CRC-32 that tells a bad copy from a wrong token.
type token struct {
	Version int    `cbor:"1,keyasint"`
	Pool    string `cbor:"2,keyasint"`
	// Pin is the SHA-256 of the CA's public key.
	Pin    []byte   `cbor:"3,keyasint"`
	Secret []byte   `cbor:"4,keyasint"`
	Addrs  []string `cbor:"5,keyasint"`
	// Expires, in Unix milliseconds, only serves to word an error: the leader goes by its own record.
	Expires int64 `cbor:"6,keyasint"`
	// Epoch shows a member that the pool may have forgotten it.
	Epoch uint64 `cbor:"7,keyasint,omitempty"`
}

func (t token) String() string {
	body := encode(t)
	return tokenPrefix + tokenEncoding.EncodeToString(binary.BigEndian.AppendUint32(body, crc32.ChecksumIEEE(body)))
}

var errDamagedToken = errors.New("the join token is damaged: copy it again, whole and on one line")

// parseToken never quotes its input, which may be most of a secret.
func parseToken(text string) (token, error) {
	text, ok := strings.CutPrefix(strings.TrimSpace(text), tokenPrefix)
	if !ok {
		return token{}, fmt.Errorf("that is not a join token, which starts with %q: make one on a node of the pool", tokenPrefix)
	}
	if len(text) > maxTokenLen {
		return token{}, errDamagedToken
	}
	raw, err := tokenEncoding.DecodeString(text)
	if err != nil || len(raw) < crc32.Size {
		return token{}, errDamagedToken
	}
	body, sum := raw[:len(raw)-crc32.Size], raw[len(raw)-crc32.Size:]
	if crc32.ChecksumIEEE(body) != binary.BigEndian.Uint32(sum) {
		return token{}, errDamagedToken
	}
	var t token
	if err := decode(body, formatVersion, &t); errors.Is(err, errNewer) {
		return token{}, fmt.Errorf("the join token was %w", err)
	} else if err != nil || !t.complete() {
		return token{}, errDamagedToken
	}
	return t, nil
}

func (t token) complete() bool {
	for _, addr := range t.Addrs {
		if _, _, err := net.SplitHostPort(addr); err != nil {
			return false
		}
	}
	return len(t.Addrs) > 0 && checkID(t.Pool) == nil && len(t.Pin) == sha256.Size && len(t.Secret) == secretBytes
}

func digest(data []byte) []byte {
	sum := sha256.Sum256(data)
	return sum[:]
}

func hashSecret(secret []byte) string {
	return hex.EncodeToString(digest(secret))
}

// TokenPool returns the id of the pool that a join token is for. It only parses, and ignores surrounding white space.
func TokenPool(token string) (poolID string, err error) {
	t, err := parseToken(token)
	return t.Pool, err
}

// TokenOptions says what a join token allows.
type TokenOptions struct {
	// Worker makes workers of those who join. Otherwise they are full members, trusted with the whole pool.
	Worker bool
	// Users are those for whom such a worker may speak.
	Users []string
	// TTL is how long the token can be used, any number of times.
	TTL time.Duration
}

// NewToken returns a join token: one word that needs no quoting in a shell. The pool keeps only a hash of its secret.
func (l *Leadership) NewToken(o TokenOptions) (string, error) {
	if o.TTL <= 0 {
		return "", fmt.Errorf("a token cannot last %v: give it a positive lifetime", o.TTL)
	}
	if len(o.Users) > 0 && !o.Worker {
		return "", fmt.Errorf("a full member speaks for every user, not only for %q: make a worker token, or name no users", o.Users)
	}
	t := token{
		Version: formatVersion, Pool: l.node.id.Pool, Pin: digest(l.node.creds.ca.RawSubjectPublicKeyInfo),
		Secret: randomBytes(secretBytes), Expires: time.Now().Add(o.TTL).UnixMilli(), Epoch: l.reign.Epoch,
	}
	for _, v := range l.voters() {
		t.Addrs = append(t.Addrs, v.Addr)
	}
	granted := rights{Worker: o.Worker, Users: slices.Clone(o.Users)}
	if size := len(encode(granted)); size > pieceSize {
		return "", fmt.Errorf("%d users are too many for one token: their names may take %d bytes in all", len(o.Users), pieceSize)
	}
	if err := l.commit(entry{Token: &tokenRecord{Hash: hashSecret(t.Secret), Expires: t.Expires, Rights: granted}}); err != nil {
		return "", err
	}
	return t.String(), nil
}
