package cli

import (
	"cmp"
	"io"
	"os"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
	"golang.org/x/text/width"

	"github.com/muster/muster/cmd/muster/internal/caller"
)

// terminalWidth is the number of columns of the terminal behind w, and 0 if there is none.
func terminalWidth(w io.Writer) int {
	f, ok := w.(*os.File)
	if !ok {
		return 0
	}
	width, _, err := term.GetSize(int(f.Fd()))
	if err != nil {
		return 0
	}
	return cmp.Or(width, caller.DefaultColumns)
}

// displayWidth is how many columns of a terminal s fills, which text/tabwriter takes to be one for each rune.
func displayWidth(s string) (n int) {
	for _, r := range s {
		switch kind := width.LookupRune(r).Kind(); {
		case r >= utf8.RuneSelf && unicode.In(r, unicode.Mn, unicode.Me, unicode.Cf):
		case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
			n += 2
		default:
			n++
		}
	}
	return n
}

func cutToWidth(s string, columns int) string {
	for i, r := range s {
		if columns -= displayWidth(string(r)); columns < 0 {
			return s[:i]
		}
	}
	return s
}
