package consensus

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"slices"
	"testing"
	"testing/iotest"
	"time"
)

func (h *host) backup() []byte {
	h.t.Helper()
	var b bytes.Buffer
	check(h.t, h.leadership().Backup(&b))
	return b.Bytes()
}

func checkBytes(data []byte) error {
	_, err := CheckBackup(bytes.NewReader(data), Config{Level: 1, Machine: new(journal)})
	return err
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestBackupIsOneMomentAndStallsNothing(t *testing.T) {
	t.Parallel()
	h := newHost(t, "n0").open()
	h.commit("a", "b")
	var file bytes.Buffer
	start := time.Now().Truncate(time.Millisecond)
	check(t, h.leadership().Backup(writerFunc(func(p []byte) (int, error) {
		h.commit("later")
		return file.Write(p)
	})))
	machine := new(journal)
	b, err := CheckBackup(&file, Config{Level: 2, Machine: machine})
	check(t, err)
	if b.Pool != h.Pool() || b.Level != 1 || b.Taken.Before(start) || !slices.Equal(machine.read(), []string{"a", "b"}) {
		t.Errorf("the backup is %+v, and holds %q", b, machine.read())
	}

	wantIs(t, h.leadership().Backup(writerFunc(func([]byte) (int, error) { return 0, io.ErrClosedPipe })), io.ErrClosedPipe)
	h.commit("still leading")
}

func TestEveryCutOrChangeOfABackupIsFound(t *testing.T) {
	t.Parallel()
	h := newHost(t, "n0").open()
	h.commit("a")
	good := h.backup()
	check(t, checkBytes(good))
	wantError(t, checkBytes(nil), "not a backup")
	wantIs(t, checkBytes(append(slices.Clone(good), 0)), errDamagedBackup)
	for i := range good {
		if i > 0 {
			wantIs(t, checkBytes(good[:i]), errCutBackup)
		}
		changed := slices.Clone(good)
		if changed[i] ^= 1 << (i % 8); i < len(backupMagic) {
			wantError(t, checkBytes(changed), "not a backup")
		} else {
			wantIs(t, checkBytes(changed), errDamagedBackup)
		}
	}
	broken := errors.New("broken disk")
	_, err := CheckBackup(io.MultiReader(bytes.NewReader(good[:len(good)-20]), iotest.ErrReader(broken)), h.offline())
	wantIs(t, err, broken)
}

func TestNewerBackupIsRefused(t *testing.T) {
	t.Parallel()
	h := newHost(t, "n0")
	h.cfg.Level = 2
	wantError(t, checkBytes(h.open().backup()), "newer release", "upgrade")
	var file bytes.Buffer
	check(t, writeBackup(&file, backupHead{Version: formatVersion + 1}, must(h.replica.fsm.capture())))
	wantError(t, checkBytes(file.Bytes()), "newer release", "upgrade")
}

func TestBlocksCarryAnySize(t *testing.T) {
	for _, size := range []int{0, 1, maxBlock, maxBlock + 1, 3*maxBlock - 1} {
		var file bytes.Buffer
		data, w := randomBytes(size), &blockWriter{w: &file}
		must(w.Write(data))
		check(t, w.Close())
		if got, err := io.ReadAll(&blockReader{r: &file}); err != nil || !bytes.Equal(got, data) {
			t.Errorf("%d bytes came back as %d, error %v", size, len(got), err)
		}
	}
}

func FuzzCheckBackup(f *testing.F) {
	ca := must(newAuthority(newID(), time.Now()))
	head := backupHead{Version: formatVersion, Pool: newID(), CA: ca.cert.Raw}
	source := newTestFSM(nil)
	source.state.CAKey = ca.key
	var file, plain bytes.Buffer
	if err := errors.Join(writeBackup(&file, head, must(source.capture())), must(source.capture()).writeTo(&plain)); err != nil {
		f.Fatal(err)
	}
	f.Add(file.Bytes())
	f.Add(plain.Bytes())
	f.Fuzz(func(t *testing.T, data []byte) {
		// The second form has data as its snapshot and right checksums, which the fuzzer would hardly find.
		wrapped := bytes.NewBufferString(backupMagic)
		blocks := &blockWriter{w: wrapped}
		check(t, writeFrame(blocks, head))
		zipped := must(gzip.NewWriterLevel(blocks, gzip.NoCompression))
		must(zipped.Write(data))
		check(t, errors.Join(zipped.Close(), blocks.Close()))
		for _, input := range [][]byte{data, wrapped.Bytes()} {
			head, restored, err := readBackup(bytes.NewReader(input), Config{Level: 1, Machine: new(journal)})
			if err != nil {
				continue
			}
			var again bytes.Buffer
			check(t, writeBackup(&again, head, must(restored.capture())))
			check(t, checkBytes(again.Bytes()))
		}
	})
}
