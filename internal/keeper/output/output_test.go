package output

import (
	"bytes"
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
		defer w.Close()
		defer func() { r.Close() }()
		var data, streams []byte
		var oldest int64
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
			"rotate": func(*rapid.T) {
				if start, end := w.Segment(); end > start {
					check(w.Rotate())
					oldest = start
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
					if from < int64(len(data)) {
						t.Fatalf("nothing was read at %d of %d", from, len(data))
					}
				case piece.Dropped > 0 && start > oldest:
					t.Fatalf("skipped to %d, though all from %d on is kept", start, oldest)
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
