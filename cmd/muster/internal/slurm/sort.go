package slurm

import (
	"cmp"
	"slices"
	"strings"
)

// sortKey is one part of the value of -S.
type sortKey[Row any] struct {
	*field[Row]
	falling bool
}

// parseSort reads letters, each after an optional + or -, with or without commas. It returns a letter that is not known.
func (all fields[Row]) parseSort(order string) (keys []sortKey[Row], unknown string) {
	falling := false
	for _, letter := range []byte(order) {
		switch f := all.byLetter(letter); {
		case strings.IndexByte("+-#, ", letter) >= 0:
			falling = letter == '-'
		case f == nil:
			return nil, string(rune(letter))
		default:
			keys, falling = append(keys, sortKey[Row]{f, falling}), false
		}
	}
	return keys, ""
}

// sortRows keeps the order of rows that are equal.
func sortRows[Row any](rows []Row, keys []sortKey[Row]) {
	type keyed struct {
		row   Row
		cells []cell
	}
	all := make([]keyed, len(rows))
	for i, row := range rows {
		all[i] = keyed{row, make([]cell, len(keys))}
		for k, key := range keys {
			all[i].cells[k] = key.value(row)
		}
	}
	slices.SortStableFunc(all, func(a, b keyed) int {
		for k, key := range keys {
			x, y := a.cells[k], b.cells[k]
			if key.falling {
				x, y = y, x
			}
			if x != y {
				return cmp.Or(cmp.Compare(x.rank, y.rank), compareHosts(x.text, y.text))
			}
		}
		return 0
	})
	for i := range all {
		rows[i] = all[i].row
	}
}
