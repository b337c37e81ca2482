package consensus

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"

	"github.com/hashicorp/raft"
)

// The log is one file: a head, the entries back to back, and zeros for those to come. An append is one write and one
// sync. Only then is the head told, with no sync of its own. So whatever the head vouches for must be whole, and only
// what follows can have been torn by a crash. That is how damage never passes for an append that did not finish.
const (
	// headSize is a sector, which a crash cannot tear.
	headSize = 512
	// Head and entries are each sealed by a checksum and a length before them.
	sealSize = 8
	// An entry's data follows its index, term and type.
	entryPrefix = 17
)

var (
	errChecksum = errors.New("wrong checksum")
	errCutLog   = errors.New("it is cut short")
)

type logHead struct {
	Version int `cbor:"1,keyasint"`
	// Synced is how much of the file is known to have reached the disk.
	Synced int64 `cbor:"2,keyasint"`
	// Promises are Raft's term and vote.
	Promises map[string][]byte `cbor:"3,keyasint,omitempty"`
}

func appendSealed(to []byte, parts ...[]byte) []byte {
	start := len(to)
	to = append(to, make([]byte, sealSize)...)
	for _, part := range parts {
		to = append(to, part...)
	}
	binary.BigEndian.PutUint32(to[start+crc32.Size:], uint32(len(to)-start-sealSize))
	binary.BigEndian.PutUint32(to[start:], crc32.Checksum(to[start+crc32.Size:], castagnoli))
	return to
}

// readSealed takes no more than most bytes from r.
func readSealed(r io.Reader, most int64) ([]byte, error) {
	var seal [sealSize]byte
	if most < sealSize {
		return nil, errCutLog
	} else if _, err := io.ReadFull(r, seal[:]); err != nil {
		return nil, err
	}
	size := int64(binary.BigEndian.Uint32(seal[crc32.Size:]))
	if size > most-sealSize {
		return nil, errCutLog
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(r, body); err != nil {
		return nil, err
	}
	if crc32.Update(crc32.Checksum(seal[crc32.Size:], castagnoli), castagnoli, body) != binary.BigEndian.Uint32(seal[:]) {
		return nil, errChecksum
	}
	return body, nil
}

func (h logHead) writeTo(f *os.File) error {
	sealed := appendSealed(nil, encode(h))
	if len(sealed) > headSize { // maxWord keeps a vote well below that
		return fmt.Errorf("a term and a vote of %d bytes are too long", len(sealed))
	}
	_, err := f.WriteAt(sealed, 0)
	return err
}

func appendEntry(to []byte, log *raft.Log) []byte {
	prefix := [entryPrefix]byte{16: byte(log.Type)}
	binary.BigEndian.PutUint64(prefix[:], log.Index)
	binary.BigEndian.PutUint64(prefix[8:], log.Term)
	return appendSealed(to, prefix[:], log.Data)
}

func readEntry(r io.Reader, most int64) (raft.Log, error) {
	body, err := readSealed(r, most)
	if err != nil {
		return raft.Log{}, err
	} else if len(body) < entryPrefix {
		return raft.Log{}, errCutLog
	}
	return raft.Log{Index: binary.BigEndian.Uint64(body), Term: binary.BigEndian.Uint64(body[8:]), Type: raft.LogType(body[16]), Data: body[entryPrefix:]}, nil
}

// readLog checks a log, and visits each of its entries with the offset at which that ends.
func readLog(f *os.File, visit func(log *raft.Log, end int64) error) (head logHead, err error) {
	info, err := f.Stat()
	if err != nil {
		return head, err
	}
	size := info.Size()
	body, err := readSealed(io.NewSectionReader(f, 0, size), min(size, headSize))
	if err == nil {
		err = decode(body, formatVersion, &head)
	}
	if errors.Is(err, errNewer) {
		return head, fmt.Errorf("%s is %w", f.Name(), err)
	} else if err != nil {
		// Starting afresh is no remedy: a voter that forgets what it has promised can undo commits.
		return head, damaged(f.Name(), fmt.Errorf("its term and vote: %w", err))
	}
	r := bufio.NewReaderSize(io.NewSectionReader(f, headSize, size), 64<<10)
	for end, next := int64(headSize), uint64(0); ; {
		log, err := readEntry(r, size-end)
		if err == nil && end > headSize && log.Index != next {
			err = fmt.Errorf("entry %d stands in the place of %d", log.Index, next)
		}
		if torn := errors.Is(err, errChecksum) || errors.Is(err, errCutLog); torn && end >= head.Synced {
			return head, nil
		} else if err != nil {
			return head, damaged(f.Name(), fmt.Errorf("at byte %d: %w", end, err))
		}
		end, next = end+int64(sealSize+entryPrefix+len(log.Data)), log.Index+1
		if err := visit(&log, end); err != nil {
			return head, err
		}
	}
}

// scanLog checks the whole log without changing it, and visits the entries that follow a snapshot.
func scanLog(folder string, after uint64, visit func(*raft.Log) error) error {
	path := filepath.Join(folder, logFile)
	f, err := os.Open(path)
	if err != nil {
		return damaged(path, err)
	}
	defer f.Close()
	_, err = readLog(f, func(log *raft.Log, _ int64) error {
		switch {
		case log.Index <= after: // kept for followers
			return nil
		case log.Index > after+1:
			return damaged(path, fmt.Errorf("entry %d is in no snapshot, and is missing", after+1))
		}
		after++
		return visit(log)
	})
	return err
}
