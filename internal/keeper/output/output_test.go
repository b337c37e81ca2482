package output

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// Whatever the order of writes, rotations and reads, a reader gets every byte that is kept, in its stream.
func TestReaderKeepsUpWithAnyWriter(t *testing.T) {
	base := filepath.Join(t.TempDir(), "job", "0.1")
	rapid.Check(t, func(t *rapid.T) {
		check := func(err error) {
			if err != nil {
				t.Fatal(err)
			}
		}
		check(Remove(base))
		w, r := NewWriter(base), NewReader(base, 0)
		defer func() { w.Close() }()
		defer func() { r.Close() }()
		var data, streams []byte
		var oldest int64
		const skipped = 2
		kept := func(from, to int64) bool {
			from = max(from, oldest)
			return from < to && bytes.Count(streams[from:to], []byte{skipped}) < int(to-from)
		}
		t.Repeat(map[string]func(*rapid.T){
			"write": func(t *rapid.T) {
				stream := rapid.SampledFrom([]Stream{Stdout, Stderr}).Draw(t, "stream")
				chunk := make([]byte, rapid.IntRange(1, 3*maxFrame).Draw(t, "size"))
				for i := range chunk {
					chunk[i] = byte((len(data) + i) % 251)
				}
				check(w.Write(stream, chunk))
				data, streams = append(data, chunk...), append(streams, bytes.Repeat([]byte{byte(stream)}, len(chunk))...)
			},
			"skip": func(t *rapid.T) {
				n := rapid.IntRange(1, 300).Draw(t, "size")
				w.Skip(int64(n))
				data, streams = append(data, make([]byte, n)...), append(streams, bytes.Repeat([]byte{skipped}, n)...)
			},
			"hand over": func(*rapid.T) {
				check(w.Close())
				w = ResumeWriter(base, w.Position())
			},
			"rotate": func(*rapid.T) {
				if at := w.Position(); at.Kept > 0 {
					check(w.Rotate())
					oldest = at.Start
				}
			},
			"resume": func(t *rapid.T) {
				r.Close()
				r = NewReader(base, rapid.Int64Range(0, int64(len(data))+5).Draw(t, "offset"))
			},
			"read": func(t *rapid.T) {
				from := r.Offset()
				piece, err := r.Next()
				check(err)
				start, end := from+piece.Dropped, r.Offset()
				switch {
				case len(piece.Data) == 0:
					if kept(from, int64(len(data))) {
						t.Fatalf("nothing was read at %d of %d", from, len(data))
					}
				case kept(from, start):
					t.Fatalf("skipped from %d to %d, though some of that is kept", from, start)
				case !bytes.Equal(piece.Data, data[start:end]) || bytes.Count(streams[start:end], []byte{byte(piece.Stream)}) != len(piece.Data):
					t.Fatalf("bytes %d to %d are not those written", start, end)
				}
			},
		})
	})
}

func readFile(t *testing.T, content string) (Piece, error) {
	base := filepath.Join(t.TempDir(), "0.1")
	if err := os.WriteFile(base+".out", []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	r := NewReader(base, 0)
	defer r.Close()
	return r.Next()
}

func TestDamagedTailIsPassedOver(t *testing.T) {
	const firstFormat = "mout\x01\x00\x00\x00\x00\x00\x00\x00\x09" + "\x05hi"
	for _, tail := range []string{"", "\x09cu", "\x80", "\x00\x00\x00", strings.Repeat("\xff", 9) + "\x01"} {
		piece, err := readFile(t, firstFormat+tail)
		if err != nil || string(piece.Data) != "hi" || piece.Stream != Stderr || piece.Dropped != 9 {
			t.Errorf("with the tail %q got %+v, %v", tail, piece, err)
		}
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	if _, err := readFile(t, "mout\x02\x00\x00\x00\x00\x00\x00\x00\x00"); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Fatalf("got error %v, want one that names the format", err)
	}
}

func FuzzReader(f *testing.F) {
	const header = "mout\x01\x00\x00\x00\x00\x00\x00\x00"
	f.Add([]byte(header+"\x00\x04hi"), []byte(header+"\x02\x01\x07\x05ho"), int64(1))
	f.Add([]byte("mout\x01\x7f\xff\xff\xff\xff\xff\xff\xfe\x06abc"), []byte("mout\x01\x80\x00\x00\x00\x00\x00\x00\x00\x02a"), int64(-1))
	base := filepath.Join(f.TempDir(), "0.1")
	f.Fuzz(func(t *testing.T, old, current []byte, offset int64) {
		if err := errors.Join(os.WriteFile(base+".old", old, 0o600), os.WriteFile(base+".out", current, 0o600)); err != nil {
			t.Fatal(err)
		}
		r := NewReader(base, offset)
		defer r.Close()
		for left := len(old) + len(current); ; {
			from := r.Offset()
			piece, err := r.Next()
			if err != nil && !strings.Contains(err.Error(), "has format") {
				t.Fatal(err)
			}
			if len(piece.Data) == 0 {
				return
			}
			if left -= len(piece.Data); left < 0 || piece.Dropped < 0 || r.Offset() <= from || r.Offset() != from+piece.Dropped+int64(len(piece.Data)) {
				t.Fatalf("from %d to %d it read %+v", from, r.Offset(), piece)
			}
		}
	})
}
