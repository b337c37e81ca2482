package consensus

import (
	"bufio"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"
)

// A backup is backupMagic, then blocks that hold a frame of backupHead and a gzipped snapshot.
const backupMagic = "muster backup\n"

type backupHead struct {
	Version int    `cbor:"1,keyasint"`
	Pool    string `cbor:"2,keyasint"`
	Taken   int64  `cbor:"3,keyasint"` // Unix milliseconds
	CA      []byte `cbor:"4,keyasint"`
}

// Backup describes a backup.
type Backup struct {
	// Pool is the pool's id.
	Pool  string
	Taken time.Time
	// Level is the format level that the pool was at.
	Level int

	ca      authority
	members []record
}

// Backup writes a copy of everything that was committed before the call, while commits go on. The copy holds the CA's
// key, so whoever reads it is as good as a full member.
func (l *Leadership) Backup(w io.Writer) error {
	if l.ctx.Err() != nil {
		return ErrNotLeader
	}
	head := backupHead{Version: formatVersion, Pool: l.node.id.Pool, Taken: time.Now().UnixMilli(), CA: l.node.id.CA}
	if err := l.await(l.raft.Barrier(0)); err != nil {
		return err
	}
	s, err := l.fsm.capture()
	if err == nil {
		err = writeBackup(w, head, s)
	}
	if err != nil {
		return fmt.Errorf("write the backup: %w", err)
	}
	return nil
}

func writeBackup(w io.Writer, head backupHead, s snapshot) error {
	if _, err := io.WriteString(w, backupMagic); err != nil {
		return err
	}
	blocks := &blockWriter{w: w}
	if err := writeFrame(blocks, head); err != nil {
		return err
	}
	buffered := bufio.NewWriterSize(blocks, maxBlock)
	// The leader has other uses for its CPU.
	zipped := must(gzip.NewWriterLevel(buffered, gzip.BestSpeed))
	if err := s.writeTo(zipped); err != nil {
		return err
	}
	if err := zipped.Close(); err != nil {
		return err
	}
	if err := buffered.Flush(); err != nil {
		return err
	}
	return blocks.Close()
}

// CheckBackup reads a whole backup into cfg.Machine, and touches no file. Of the rest of cfg it uses only Level.
func CheckBackup(r io.Reader, cfg Config) (Backup, error) {
	head, f, err := readBackup(r, cfg)
	if err != nil {
		return Backup{}, err
	}
	ca, err := openAuthority(head.CA, f.state.CAKey)
	return Backup{head.Pool, time.UnixMilli(head.Taken), f.state.Level, ca, slices.Collect(maps.Values(f.state.Members))}, err
}

func readBackup(r io.Reader, cfg Config) (backupHead, *fsm, error) {
	var head backupHead
	if cfg.Machine == nil {
		return head, nil, errNoMachine
	}
	magic := make([]byte, len(backupMagic))
	switch n, err := io.ReadFull(r, magic); {
	case err != nil && !isEOF(err):
		return head, nil, fmt.Errorf("read the backup: %w", err)
	case n == 0 || !strings.HasPrefix(backupMagic, string(magic[:n])):
		return head, nil, errors.New("that is not a backup of a pool: make one with `muster backup`")
	}
	blocks, f := &blockReader{r: r}, newFSM(cfg.Machine, cfg.Level)
	err := readBlocks(blocks, &head, f)
	switch {
	case errors.Is(blocks.err, errCutBackup), errors.Is(blocks.err, errDamagedBackup):
		return head, nil, blocks.err
	case errors.Is(err, errNewer):
		return head, nil, fmt.Errorf("the backup was %w", err)
	case err != nil:
		return head, nil, fmt.Errorf("read the backup: %w", err)
	}
	return head, f, nil
}

func readBlocks(blocks io.Reader, head *backupHead, f *fsm) error {
	if err := readFrame(blocks, maxBlock, formatVersion, head); err != nil {
		return err
	}
	zipped, err := gzip.NewReader(blocks)
	if err != nil {
		return err
	}
	if err := f.load(zipped); err != nil {
		return err
	}
	// The Machine need not have read to the end.
	if _, err := io.Copy(io.Discard, zipped); err != nil {
		return err
	}
	_, err = openAuthority(head.CA, f.state.CAKey)
	return errors.Join(err, checkID(head.Pool))
}
