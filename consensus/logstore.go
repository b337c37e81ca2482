package consensus

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
)

// logStore adds to raft-boltdb what it lacks: checksums, and an end to all writing after a write has failed. Raft
// itself would step down and try again for ever, or panic.
type logStore struct {
	*raftboltdb.BoltStore
	path string
	// onFault must see to it that Raft can no longer reach another node by the time that it returns.
	onFault func(error)
	fault   atomic.Pointer[error]

	mu       sync.Mutex
	promises promises
}

// promises are Raft's term and vote. They are one record, so that a damaged key cannot pass for a vote never given.
type promises struct {
	Version int               `cbor:"1,keyasint"`
	Values  map[string][]byte `cbor:"2,keyasint"`
}

var (
	promisesKey = []byte("promises")
	errChecksum = errors.New("wrong checksum")
)

func boltOptions(readOnly bool) *bbolt.Options {
	// The free list is rebuilt at start instead of written by every commit. Commits are still synced.
	return &bbolt.Options{ReadOnly: readOnly, Timeout: time.Second, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType}
}

func openBolt(folder string, readOnly bool) (*logStore, error) {
	path := filepath.Join(folder, logFile)
	store, err := raftboltdb.New(raftboltdb.Options{Path: path, BoltOptions: boltOptions(readOnly), MsgpackUseNewTimeFormat: true})
	if err != nil {
		return nil, err
	}
	return &logStore{BoltStore: store, path: path, onFault: func(error) {}}, nil
}

func openLog(folder string, readOnly bool) (*logStore, error) {
	s, err := openBolt(folder, readOnly)
	if err != nil {
		return nil, err
	}
	err = guarded(func() error {
		data, err := s.BoltStore.Get(promisesKey)
		if err != nil {
			return err
		}
		return s.promises.unseal(data)
	})
	if err != nil {
		s.Close()
		return nil, fmt.Errorf("its term and vote: %w", err)
	}
	return s, nil
}

// createLog gives a new full member its empty log, so that a missing one always means a loss.
func createLog(folder string) error {
	s, err := openBolt(folder, false)
	if err == nil {
		err = errors.Join(s.BoltStore.Set(promisesKey, promises{Version: formatVersion}.seal()), s.Close())
	}
	if err != nil {
		return writeFailed(filepath.Join(folder, logFile), err)
	}
	return nil
}

func (p promises) seal() []byte {
	body := encode(p)
	return binary.BigEndian.AppendUint32(body, crc32.Checksum(body, castagnoli))
}

func (p *promises) unseal(data []byte) error {
	size := len(data) - crc32.Size
	if size < 0 || crc32.Checksum(data[:size], castagnoli) != binary.BigEndian.Uint32(data[size:]) {
		return errChecksum
	}
	return decode(data[:size], formatVersion, p)
}

func (s *logStore) fail(err error) error {
	s.fault.CompareAndSwap(nil, &err)
	s.onFault(err)
	return err
}

func (s *logStore) write(do func() error) error {
	if err := s.fault.Load(); err != nil {
		return *err
	}
	if err := do(); err != nil {
		return s.fail(writeFailed(s.path, err))
	}
	return nil
}

func entrySum(log *raft.Log) []byte {
	head := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64([]byte{byte(log.Type)}, log.Index), log.Term)
	return binary.BigEndian.AppendUint32(nil, crc32.Update(crc32.Checksum(head, castagnoli), castagnoli, log.Data))
}

func (s *logStore) StoreLog(log *raft.Log) error { return s.StoreLogs([]*raft.Log{log}) }

// StoreLogs keeps each entry's checksum in its Extensions, which this package has no other use for.
func (s *logStore) StoreLogs(logs []*raft.Log) error {
	summed := make([]*raft.Log, len(logs))
	for i, log := range logs {
		summed[i] = new(*log)
		summed[i].Extensions = entrySum(log)
	}
	return s.write(func() error { return s.BoltStore.StoreLogs(summed) })
}

func (s *logStore) DeleteRange(first, last uint64) error {
	return s.write(func() error { return s.BoltStore.DeleteRange(first, last) })
}

func (s *logStore) read(index uint64, log *raft.Log) error {
	*log = raft.Log{}
	if err := s.BoltStore.GetLog(index, log); err != nil {
		return err
	}
	if log.Index != index || !bytes.Equal(log.Extensions, entrySum(log)) {
		return errChecksum
	}
	log.Extensions = nil
	return nil
}

// GetLog stops the node at a damaged entry. Raft would panic at an error, so it gets an empty entry instead.
func (s *logStore) GetLog(index uint64, log *raft.Log) error {
	err := s.read(index, log)
	if err == nil || errors.Is(err, raft.ErrLogNotFound) {
		return err
	}
	_ = s.fail(damaged(s.path, fmt.Errorf("entry %d: %w", index, err)))
	*log = raft.Log{Index: index, Type: raft.LogNoop}
	return nil
}

func (s *logStore) Get(key []byte) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.promises.Values[string(key)], nil
}

func (s *logStore) GetUint64(key []byte) (uint64, error) {
	value, err := s.Get(key)
	number, _ := binary.Uvarint(value)
	return number, err
}

func (s *logStore) Set(key, value []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := promises{Version: formatVersion, Values: map[string][]byte{}}
	maps.Copy(next.Values, s.promises.Values)
	next.Values[string(key)] = value
	err := s.write(func() error { return s.BoltStore.Set(promisesKey, next.seal()) })
	if err == nil {
		s.promises = next
	}
	return err
}

// SetUint64 hides a failure from Raft, which would panic. The node has stopped by then, so nobody hears of the term.
func (s *logStore) SetUint64(key []byte, value uint64) error {
	_ = s.Set(key, binary.AppendUvarint(nil, value))
	return nil
}
