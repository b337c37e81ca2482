package slurm

import (
	"bufio"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/muster/muster/cmd/muster/internal/terminal"
)

// cell is a value as squeue and sinfo print it, with the number by which it sorts before its text does.
type cell struct {
	text string
	rank int64
}

func textCell(text string) cell { return cell{text: text} }

func numberCell(n int) cell { return cell{strconv.Itoa(n), int64(n)} }

// field is something that -o names by its letter, and -O by its name. Either may be missing.
type field[Row any] struct {
	letter      byte
	name, title string
	value       func(Row) cell
	// uncut lets a value be wider than its column.
	uncut bool
}

// fixedField is one that has the same value everywhere, as where muster has no such feature.
func fixedField[Row any](letter byte, name, title, text string) field[Row] {
	return field[Row]{letter: letter, name: name, title: title, value: func(Row) cell { return textCell(text) }}
}

type fields[Row any] []field[Row]

func (all fields[Row]) byLetter(letter byte) *field[Row] {
	if i := slices.IndexFunc(all, func(f field[Row]) bool { return f.letter == letter }); i >= 0 && letter != 0 {
		return &all[i]
	}
	return nil
}

func (all fields[Row]) byName(name string) *field[Row] {
	if i := slices.IndexFunc(all, func(f field[Row]) bool { return strings.EqualFold(f.name, name) }); i >= 0 && name != "" {
		return &all[i]
	}
	return nil
}

// column is a field, or nothing, and the text that follows it.
type column[Row any] struct {
	*field[Row]
	// width is 0 for a value that is neither padded nor cut, or [fitted].
	width  int
	right  bool
	suffix string
}

const (
	// fitted is the width of the widest value, and at least leastFitted.
	fitted, leastFitted = -1, 9
	maxWidth            = 10_000
)

type layout[Row any] []column[Row]

// cutWidth reads "[.][WIDTH]" at the start of text.
func (c *column[Row]) cutWidth(text string) (rest string) {
	text, c.right = strings.CutPrefix(text, ".")
	if rest, fits := strings.CutPrefix(text, "#"); fits {
		c.width = fitted
		return rest
	}
	c.width, rest = cutDigits(text)
	return rest
}

// cutDigits reads the width at the start of text, which is 0 if there is none.
func cutDigits(text string) (width int, rest string) {
	rest = strings.TrimLeft(text, "0123456789")
	width, _ = strconv.Atoi(text[:len(text)-len(rest)]) // the largest int, if it is too large
	return min(width, maxWidth), rest
}

// parseLetters reads the value of -o. A letter that is not known is reported, and printed as it stands.
func (all fields[Row]) parseLetters(format string, unknown func(letter string)) layout[Row] {
	if strings.EqualFold(format, "%all") {
		return all.everyLetter()
	}
	l := layout[Row]{{}}
	for {
		before, after, found := strings.Cut(format, "%")
		last := &l[len(l)-1]
		if last.suffix += before; !found {
			return l
		}
		var c column[Row]
		switch rest := c.cutWidth(after); {
		case strings.HasPrefix(after, "%"):
			last.suffix, format = last.suffix+"%", after[1:]
		case rest == "" || all.byLetter(rest[0]) == nil:
			unknown(rest[:min(len(rest), 1)])
			last.suffix, format = last.suffix+"%", after
		default:
			c.field, format = all.byLetter(rest[0]), rest[1:]
			l = append(l, c)
		}
	}
}

func (all fields[Row]) everyLetter() (l layout[Row]) {
	for _, letter := range []byte("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ") {
		if f := all.byLetter(letter); f != nil {
			l = append(l, column[Row]{field: f, suffix: "|"})
		}
	}
	l[len(l)-1].suffix = ""
	return l
}

// parseNames reads the value of -O: "NAME[:[.][WIDTH][SUFFIX]]", with commas between.
func (all fields[Row]) parseNames(format string, unknown func(name string)) (l layout[Row]) {
	const usualWidth = 20
	if strings.EqualFold(format, "all") {
		return all.everyLetter()
	}
	for part := range strings.SplitSeq(format, ",") {
		name, form, hasForm := strings.Cut(part, ":")
		c := column[Row]{field: all.byName(strings.TrimSpace(name)), width: usualWidth}
		if hasForm {
			c.suffix = c.cutWidth(form)
		}
		if c.field != nil {
			l = append(l, c)
		} else if part != "" {
			unknown(name)
		}
	}
	return l
}

// has reports whether it shows a field with one of the letters.
func (l layout[Row]) has(letters string) bool {
	return slices.ContainsFunc(l, func(c column[Row]) bool { return c.field != nil && strings.IndexByte(letters, c.letter) >= 0 })
}

func (l layout[Row]) print(out *bufio.Writer, rows []Row, header bool) {
	l = slices.Clone(l)
	for i, c := range l {
		if c.width == fitted {
			l[i].width = leastFitted
			for _, row := range rows {
				l[i].width = max(l[i].width, len(c.value(row).text))
			}
		}
	}
	line := func(isHeader bool, text func(*field[Row]) string) {
		for _, c := range l {
			if c.field != nil {
				value := terminal.Printable(text(c.field))
				if c.uncut && !isHeader && len(value) > c.width {
					c.width = 0
				}
				writePadded(out, value, c.width, c.right)
			}
			fmt.Fprint(out, c.suffix)
		}
		fmt.Fprintln(out)
	}
	if header {
		line(true, func(f *field[Row]) string { return f.title })
	}
	for _, row := range rows {
		line(false, func(f *field[Row]) string { return f.value(row).text })
	}
}

// writePadded cuts or pads text to a width, unless that is 0.
func writePadded(out *bufio.Writer, text string, width int, right bool) {
	missing := width - utf8.RuneCountInString(text)
	switch {
	case width == 0:
		fmt.Fprint(out, text)
	case missing < 0:
		fmt.Fprint(out, string([]rune(text)[:width]))
	case right:
		fmt.Fprint(out, strings.Repeat(" ", missing)+text)
	default:
		fmt.Fprint(out, text+strings.Repeat(" ", missing))
	}
}
