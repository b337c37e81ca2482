package consensus

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"
	"golang.org/x/sys/unix"
)

// logGrowth is how many zeros are written ahead. To sync what overwrites them needs no commit of the file system's journal.
const logGrowth = 128 << 10

// logStore is Raft's log, term and vote. It writes nothing more once a write has failed: Raft itself would step down
// and try again for ever, or panic.
type logStore struct {
	path string
	// onFault must see to it that Raft can no longer reach another node by the time that it returns.
	onFault func(error)
	fault   atomic.Pointer[error]

	// deleting is held while entries are dropped, and comes before writing.
	deleting sync.Mutex
	// writing is held across each change, and guards head and size. Readers do not wait for it.
	writing sync.Mutex
	head    logHead
	size    int64

	// mu is held as well to change the rest.
	mu    sync.RWMutex
	file  *os.File
	first uint64
	// offsets has that of each entry from first on, and then that of the next to come.
	offsets []int64
}

// createLog gives a new full member its empty log, so that a missing one always means a loss.
func createLog(folder string) error {
	path := filepath.Join(folder, logFile)
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err == nil {
		err = errors.Join(logHead{Version: formatVersion, Synced: headSize}.writeTo(f), f.Truncate(headSize), f.Sync(), f.Close())
	}
	if err != nil {
		return writeFailed(path, err)
	}
	return nil
}

// openLog drops whatever a crash has left half written.
func openLog(folder string) (_ *logStore, err error) {
	s := &logStore{path: filepath.Join(folder, logFile), onFault: func(error) {}, offsets: []int64{headSize}}
	if s.file, err = os.OpenFile(s.path, os.O_RDWR, 0); err != nil {
		return nil, writeFailed(s.path, err)
	}
	os.Remove(s.path + unfinishedSuffix)
	s.head, err = readLog(s.file, func(log *raft.Log, end int64) error {
		s.add(log.Index, end)
		return nil
	})
	if err == nil {
		s.size = s.end()
		err = s.write(func() error { return errors.Join(s.file.Truncate(s.size), s.syncUpTo(s.size)) })
	}
	if err != nil {
		s.file.Close()
		return nil, err
	}
	return s, nil
}

func (s *logStore) Close() error { return s.file.Close() }

func (s *logStore) end() int64   { return s.offsets[len(s.offsets)-1] }
func (s *logStore) count() int   { return len(s.offsets) - 1 }
func (s *logStore) next() uint64 { return s.first + uint64(s.count()) }

func (s *logStore) add(index uint64, end int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.count() == 0 {
		s.first = index
	}
	s.offsets = append(s.offsets, end)
}

func (s *logStore) fail(err error) error {
	s.fault.CompareAndSwap(nil, &err)
	s.onFault(err)
	return err
}

func (s *logStore) write(do func() error) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if err := s.fault.Load(); err != nil {
		return *err
	}
	if err := do(); err != nil {
		return s.fail(writeFailed(s.path, err))
	}
	return nil
}

func (s *logStore) sync() error { return unix.Fdatasync(int(s.file.Fd())) }

func (s *logStore) syncUpTo(end int64) error {
	if err := s.sync(); err != nil {
		return err
	}
	s.head.Synced = end
	return s.head.writeTo(s.file)
}

func (s *logStore) StoreLog(log *raft.Log) error { return s.StoreLogs([]*raft.Log{log}) }

func (s *logStore) StoreLogs(logs []*raft.Log) error {
	if len(logs) == 0 {
		return nil
	}
	// Raft leaves a gap only after a snapshot from the leader, which has made every earlier entry useless.
	if first, last := s.bounds(); last != 0 && logs[0].Index > last+1 {
		if err := s.DeleteRange(first, last); err != nil {
			return err
		}
	}
	return s.write(func() error {
		var data []byte
		start, ends := s.end(), make([]int64, len(logs))
		for i, log := range logs {
			if log.Index != logs[0].Index+uint64(i) || s.count() > 0 && log.Index < s.next() {
				return fmt.Errorf("entry %d is out of order", log.Index)
			}
			data = appendEntry(data, log)
			ends[i] = start + int64(len(data))
		}
		end := ends[len(ends)-1]
		// The zeros come first, so that on a full disk no entry is whole whose append has failed.
		if end > s.size {
			s.size = end + logGrowth
			if _, err := s.file.WriteAt(make([]byte, logGrowth), end); err != nil {
				return err
			}
		}
		if _, err := s.file.WriteAt(data, start); err != nil {
			return err
		} else if err := s.syncUpTo(end); err != nil {
			return err
		}
		for i, log := range logs {
			s.add(log.Index, ends[i])
		}
		return nil
	})
}

// bounds are both 0 for an empty log.
func (s *logStore) bounds() (first, last uint64) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.count() == 0 {
		return 0, 0
	}
	return s.first, s.next() - 1
}

func (s *logStore) FirstIndex() (uint64, error) {
	first, _ := s.bounds()
	return first, nil
}

func (s *logStore) LastIndex() (uint64, error) {
	_, last := s.bounds()
	return last, nil
}

func (s *logStore) read(index uint64) (raft.Log, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if index < s.first || index >= s.next() {
		return raft.Log{}, raft.ErrLogNotFound
	}
	span := s.offsets[index-s.first:]
	data := make([]byte, span[1]-span[0])
	if _, err := s.file.ReadAt(data, span[0]); err != nil {
		return raft.Log{}, err
	}
	log, err := readEntry(bytes.NewReader(data), int64(len(data)))
	if err == nil && log.Index != index {
		err = fmt.Errorf("entry %d stands in its place", log.Index)
	}
	return log, err
}

// GetLog stops the node at a damaged entry. Raft would panic at an error, so it gets an empty entry instead.
func (s *logStore) GetLog(index uint64, log *raft.Log) (err error) {
	if *log, err = s.read(index); err == nil || errors.Is(err, raft.ErrLogNotFound) {
		return err
	}
	_ = s.fail(damaged(s.path, fmt.Errorf("entry %d: %w", index, err)))
	*log = raft.Log{Index: index, Type: raft.LogNoop}
	return nil
}

func (s *logStore) Get(key []byte) ([]byte, error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.head.Promises[string(key)], nil
}

func (s *logStore) GetUint64(key []byte) (uint64, error) {
	value, err := s.Get(key)
	number, _ := binary.Uvarint(value)
	return number, err
}

func (s *logStore) Set(key, value []byte) error {
	return s.write(func() error {
		next := s.head
		next.Promises = map[string][]byte{}
		maps.Copy(next.Promises, s.head.Promises)
		next.Promises[string(key)] = value
		if err := errors.Join(next.writeTo(s.file), s.sync()); err != nil {
			return err
		}
		s.head = next
		return nil
	})
}

// SetUint64 hides a failure from Raft, which would panic. The node has stopped by then, so nobody hears of the term.
func (s *logStore) SetUint64(key []byte, value uint64) error {
	_ = s.Set(key, binary.AppendUvarint(nil, value))
	return nil
}
