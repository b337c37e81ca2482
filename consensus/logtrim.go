package consensus

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
)

// DeleteRange drops the newest entries or the oldest; Raft asks for nothing else.
func (s *logStore) DeleteRange(from, to uint64) error {
	s.deleting.Lock()
	defer s.deleting.Unlock()
	switch first, last := s.bounds(); {
	case last == 0 || from > last || to < first:
		return nil
	case from <= first:
		return s.dropOldest(int(min(to, last) - first + 1))
	case to >= last:
		return s.write(func() error { return s.keepOldest(int(from - first)) })
	default:
		return fmt.Errorf("entries %d to %d lie in the middle of the log", from, to)
	}
}

func (s *logStore) keepOldest(n int) error {
	s.mu.Lock()
	s.offsets = s.offsets[:n+1]
	s.mu.Unlock()
	// The head must stop vouching for the rest before that goes.
	s.head.Synced, s.size = s.end(), s.end()
	if err := errors.Join(s.head.writeTo(s.file), s.sync()); err != nil {
		return err
	}
	return errors.Join(s.file.Truncate(s.size), s.sync())
}

// dropOldest copies the other entries to a new file. Appends wait only for those that were made meanwhile.
func (s *logStore) dropOldest(n int) error {
	s.mu.RLock()
	old, from, copied := s.file, s.offsets[n], s.end()
	s.mu.RUnlock()
	fresh, err := os.OpenFile(s.path+unfinishedSuffix, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return s.write(func() error { return err })
	}
	shift := headSize - from
	copyPart := func(from, to int64) error {
		_, err := io.CopyN(io.NewOffsetWriter(fresh, from+shift), io.NewSectionReader(old, from, to-from), to-from)
		return errors.Join(err, fresh.Sync())
	}
	errEarly := copyPart(from, copied)
	err = s.write(func() error {
		s.size = s.end() + shift
		s.head.Synced = s.size
		if err := errors.Join(errEarly, s.head.writeTo(fresh), fresh.Truncate(s.size), copyPart(copied, s.end())); err != nil {
			return err
		} else if err := errors.Join(os.Rename(fresh.Name(), s.path), syncDir(filepath.Dir(s.path))); err != nil {
			return err
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.file, s.first, s.offsets = fresh, s.first+uint64(n), slices.Clone(s.offsets[n:])
		for i := range s.offsets {
			s.offsets[i] += shift
		}
		return nil
	})
	if err != nil {
		fresh.Close()
		os.Remove(fresh.Name())
		return err
	}
	return old.Close()
}
