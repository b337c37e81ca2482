package consensus

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
)

// A backup is a series of blocks: a length, a checksum, that many bytes and a checksum. Each checksum covers all that
// came before, and an empty block ends the series. So no byte is used before it is checked, and a cut is told from damage.
const maxBlock = 64 << 10

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)

	errCutBackup     = errors.New("the backup is cut short: copy it again, or use another")
	errDamagedBackup = errors.New("the backup is damaged: copy it again, or use another")
)

type blockWriter struct {
	w   io.Writer
	sum uint32
}

func (b *blockWriter) Write(p []byte) (int, error) {
	for done := 0; done < len(p); done += maxBlock {
		if err := b.writeBlock(p[done:min(len(p), done+maxBlock)]); err != nil {
			return done, err
		}
	}
	return len(p), nil
}

// Close marks the end.
func (b *blockWriter) Close() error { return b.writeBlock(nil) }

func (b *blockWriter) writeBlock(data []byte) error {
	var block []byte
	for _, part := range [][]byte{binary.BigEndian.AppendUint32(nil, uint32(len(data))), data} {
		b.sum = crc32.Update(b.sum, castagnoli, part)
		block = binary.BigEndian.AppendUint32(append(block, part...), b.sum)
	}
	_, err := b.w.Write(block)
	return err
}

type blockReader struct {
	r    io.Reader
	sum  uint32
	rest []byte
	// err is io.EOF after the last block, if nothing follows it.
	err error
}

func (b *blockReader) Read(p []byte) (int, error) {
	if len(b.rest) == 0 && b.err == nil {
		b.rest, b.err = b.readBlock()
	}
	if len(b.rest) == 0 {
		return 0, b.err
	}
	n := copy(p, b.rest)
	b.rest = b.rest[n:]
	return n, nil
}

func (b *blockReader) readBlock() ([]byte, error) {
	head, err := b.readPart(4)
	if err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(head)
	if size > maxBlock {
		return nil, errDamagedBackup
	}
	data, err := b.readPart(size)
	if err != nil || size > 0 {
		return data, err
	}
	if _, err := io.ReadFull(b.r, head[:1]); err != nil {
		return nil, err
	}
	return nil, errDamagedBackup
}

func (b *blockReader) readPart(size uint32) ([]byte, error) {
	part := make([]byte, size+crc32.Size)
	if _, err := io.ReadFull(b.r, part); isEOF(err) {
		return nil, errCutBackup
	} else if err != nil {
		return nil, err
	}
	if b.sum = crc32.Update(b.sum, castagnoli, part[:size]); b.sum != binary.BigEndian.Uint32(part[size:]) {
		return nil, errDamagedBackup
	}
	return part[:size], nil
}

func isEOF(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}
