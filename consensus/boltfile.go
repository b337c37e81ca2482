package consensus

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"os"
)

// bbolt trusts its file. At a damaged meta page it goes back a transaction in silence, at a wrong count it hides
// entries, and at a tangled tree it panics in a goroutine of its own. So the pages are checked here first.

// Offsets and values of version 2 of bbolt's format, which is in the host's byte order.
const (
	pageKindAt, pageCountAt, pageOverflowAt, pageHeadSize = 8, 10, 12, 16
	branchPage, leafPage                                  = 1, 2
	elementSize, bucketHeadSize                           = 16, 16

	metaPageSizeAt, metaRootAt, metaPagesAt, metaTxAt, metaSumAt, metaSize = 24, 32, 56, 64, 72, 80
)

var (
	native        = binary.NativeEndian
	errCutLog     = errors.New("it is cut short")
	errTangledLog = errors.New("its pages do not fit together")
)

type boltFile struct {
	io.ReaderAt
	pageSize uint64
	// used has a place for every page of the file.
	used []bool
}

func checkBoltFile(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	// Both meta pages must be whole. A crash cannot tear one, since it lies within a sector.
	b := boltFile{ReaderAt: f}
	var newest []byte
	for id := range uint64(2) {
		meta, err := b.read(id, metaSize)
		if err != nil {
			return err
		}
		sum := fnv.New64a()
		if sum.Write(meta[pageHeadSize:metaSumAt]); sum.Sum64() != native.Uint64(meta[metaSumAt:]) {
			return fmt.Errorf("meta page %d: %w", id, errChecksum)
		}
		b.pageSize = uint64(native.Uint32(meta[metaPageSizeAt:]))
		if newest == nil || native.Uint64(meta[metaTxAt:]) > native.Uint64(newest[metaTxAt:]) {
			newest = meta
		}
	}
	pages := native.Uint64(newest[metaPagesAt:])
	if b.pageSize < metaSize || pages > uint64(info.Size())/b.pageSize {
		return errCutLog
	}
	b.used = make([]bool, pages)
	return b.checkPage(native.Uint64(newest[metaRootAt:]))
}

func (b boltFile) read(id, size uint64) ([]byte, error) {
	page := make([]byte, size)
	_, err := b.ReadAt(page, int64(id*b.pageSize))
	if isEOF(err) {
		return nil, errCutLog
	}
	return page, err
}

func (b boltFile) checkPage(id uint64) error {
	if id >= uint64(len(b.used)) {
		return errTangledLog
	}
	page, err := b.read(id, b.pageSize)
	if err != nil {
		return err
	}
	span := 1 + uint64(native.Uint32(page[pageOverflowAt:]))
	for i := id; i < id+span; i++ {
		if i >= uint64(len(b.used)) || b.used[i] {
			return errTangledLog
		}
		b.used[i] = true
	}
	if native.Uint64(page) != id {
		return errTangledLog
	}
	return b.checkElements(page, span*b.pageSize)
}

// checkElements checks a page, or the inline one of a small bucket, and those beneath it. Its size includes
// its overflow.
func (b boltFile) checkElements(page []byte, size uint64) error {
	kind, count := native.Uint16(page[pageKindAt:]), uint64(native.Uint16(page[pageCountAt:]))
	// Keys and values follow the elements, in order and with no gap.
	end := pageHeadSize + count*elementSize
	if kind != branchPage && kind != leafPage || end > uint64(len(page)) {
		return errTangledLog
	}
	if count == 0 && len(bytes.Trim(page[end:], "\x00")) > 0 {
		return errTangledLog
	}
	for i := range count {
		at := pageHeadSize + i*elementSize
		field := func(n uint64) uint64 { return uint64(native.Uint32(page[at+4*n:])) }
		var err error
		switch {
		case kind == branchPage && at+field(0) == end:
			end += field(1)
			err = b.checkPage(native.Uint64(page[at+8:]))
		case kind == leafPage && at+field(1) == end:
			value := end + field(2)
			if end = value + field(3); field(0) != 0 {
				err = b.checkBucket(page[min(value, uint64(len(page))):min(end, uint64(len(page)))])
			}
		default:
			err = errTangledLog
		}
		if err != nil {
			return err
		}
	}
	if end > size {
		return errTangledLog
	}
	return nil
}

func (b boltFile) checkBucket(value []byte) error {
	switch {
	case len(value) == bucketHeadSize:
		return b.checkPage(native.Uint64(value))
	case len(value) < bucketHeadSize+pageHeadSize || native.Uint64(value) != 0:
		return errTangledLog
	}
	return b.checkElements(value[bucketHeadSize:], uint64(len(value)-bucketHeadSize))
}
