package cli

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/api"
	"github.com/muster/muster/cmd/muster/internal/manifest"
)

// format is the value of -o.
type format string

const (
	formatTable format = "table"
	formatWide  format = "wide"
	formatJSON  format = "json"
	formatYAML  format = "yaml"
	formatDot   format = "dot"
)

func formatFlag(cmd *cobra.Command, more ...format) *format {
	f := formatTable
	choiceFlag(cmd, &f, "output", "o", "the `format`", append([]format{formatTable, formatWide, formatJSON, formatYAML}, more...)...)
	return &f
}

// forPrograms reports whether f holds every field.
func (f format) forPrograms() bool { return f == formatJSON || f == formatYAML }

// printObject writes one value as JSON or YAML.
func printObject(w io.Writer, f format, value any) error {
	if f == formatJSON {
		return jsonEncoder(w, "").Encode(value)
	}
	data, err := manifest.Marshal(value)
	if err == nil {
		_, err = w.Write(data)
	}
	return err
}

func jsonEncoder(w io.Writer, prefix string) *json.Encoder {
	enc := json.NewEncoder(w)
	enc.SetEscapeHTML(false)
	enc.SetIndent(prefix, "  ")
	return enc
}

// printArray writes items as one JSON or YAML array, without holding them all.
func printArray[T any](w io.Writer, f format, items iter.Seq2[T, error]) error {
	out := bufio.NewWriter(w)
	before, end := "[\n  ", "[]\n"
	for item, err := range items {
		switch {
		case err != nil:
		case f == formatYAML:
			end, err = "", printObject(out, f, []T{item})
		default:
			var text strings.Builder
			if err = jsonEncoder(&text, "  ").Encode(item); err == nil {
				_, err = out.WriteString(before + strings.TrimSuffix(text.String(), "\n"))
			}
			before, end = ",\n  ", "\n]\n"
		}
		if err != nil {
			return err
		}
	}
	fmt.Fprint(out, end)
	return out.Flush()
}

// column is one column of a table of T.
type column[T any] struct {
	title string
	wide  bool // shown only with -o wide
	cell  func(T) string
}

// firstRows of a table are shown without waiting for the rest, whose columns may therefore be wider.
const firstRows = 1000

// printTable writes nothing where there are no items, and returns their number.
func printTable[T any](w io.Writer, f format, columns []column[T], items iter.Seq2[T, error]) (int, error) {
	var table [][]string
	widths := make([]int, len(columns))
	row := func(cell func(column[T]) string) {
		var cells []string
		for _, c := range columns {
			if !c.wide || f == formatWide {
				text := cmp.Or(printable(cell(c)), "-")
				widths[len(cells)] = max(widths[len(cells)], displayWidth(text))
				cells = append(cells, text)
			}
		}
		table = append(table, cells)
	}
	rows, out := 0, bufio.NewWriter(w)
	flush := func() error {
		for _, cells := range table {
			last := len(cells) - 1
			for i, text := range cells[:last] {
				fmt.Fprintf(out, "%s%*s", text, widths[i]-displayWidth(text)+2, "")
			}
			fmt.Fprintln(out, cells[last])
		}
		table = nil
		return out.Flush()
	}
	for item, err := range items {
		if err != nil {
			return rows, err
		}
		if rows++; rows == 1 {
			row(func(c column[T]) string { return c.title })
		}
		if row(func(c column[T]) string { return c.cell(item) }); rows == firstRows {
			if err := flush(); err != nil {
				return rows, err
			}
		}
	}
	return rows, flush()
}

// listing is what get prints of one kind.
type listing[T any] struct {
	items   iter.Seq2[T, error]
	columns []column[T]
	// single makes JSON and YAML show the first item, not an array.
	single bool
	// none is the notice in place of an empty table.
	none string
}

func (l listing[T]) print(a *app, f format) error {
	switch {
	case !f.forPrograms():
		rows, err := printTable(a.stdout, f, l.columns, l.items)
		if err == nil && rows == 0 {
			a.noticef("%s", l.none)
		}
		return err
	case !l.single:
		return printArray(a.stdout, f, l.items)
	}
	for item, err := range l.items {
		if err != nil {
			return err
		}
		return printObject(a.stdout, f, item)
	}
	return api.NotFound.Errorf("%s", l.none)
}

// all is a slice as the items of a listing.
func all[T any](items []T) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for _, item := range items {
			if !yield(item, nil) {
				return
			}
		}
	}
}
