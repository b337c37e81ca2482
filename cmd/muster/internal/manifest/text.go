package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/muster/muster/api"
)

// ErrNotText is wrapped by the error for a file that holds something other than text.
var ErrNotText = errors.New("this is not UTF-8 text")

// ReadText reads a file of at most limit bytes as an editor on any system may
// have saved it: UTF-8 or, after a byte order mark, UTF-16, with LF or CRLF.
func ReadText(file string, r io.Reader, limit api.Size) (string, error) {
	at := Position{File: file}
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), int64(limit)+1))
	if err != nil {
		return "", fmt.Errorf("cannot read %s: %w", file, err)
	}
	tooLarge := api.Size(len(data)) > limit
	for line := range bytes.Lines(data) {
		// The limit may have cut a character in two.
		if at.Line++; bytes.IndexByte(line, 0) >= 0 || !tooLarge && !utf8.Valid(line) {
			return "", at.Errorf("%w", ErrNotText)
		}
	}
	if tooLarge {
		return "", fmt.Errorf("%s is larger than the limit, %s", file, limit)
	}
	return unixLines(string(data)), nil
}

func unixLines(s string) string { return strings.ReplaceAll(s, "\r\n", "\n") }
