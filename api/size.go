package api

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// Size is a number of bytes. Units are 1024-based in any spelling: "512M",
// "512mb" and "512Mi" are equal.
type Size int64

// The common units.
const (
	KiB Size = 1 << (10 * (iota + 1))
	MiB
	GiB
	TiB
)

const sizeUnits = "KMGTP"

// ParseSize reads a size such as "512M" or "1.5G". A bare number is bytes, but
// below 1 MiB it is refused, since its author most likely meant megabytes.
func ParseSize(s string) (Size, error) {
	text := strings.ToUpper(strings.TrimSpace(s))
	number := strings.TrimRightFunc(text, unicode.IsLetter)
	suffix := text[len(number):]
	unit := int64(0)
	if suffix == "" || suffix == "B" {
		unit = 1
	} else if i := strings.IndexByte(sizeUnits, suffix[0]); i >= 0 {
		switch suffix[1:] {
		case "", "B", "I", "IB":
			unit = 1 << (10 * (i + 1))
		}
	}
	n, exact, ok := scale(strings.TrimSpace(number), unit)
	switch {
	case unit == 0 || !ok:
		return 0, fmt.Errorf("%s is not a size: write 512M, 1.5G or 2T", quote(s))
	case suffix == "" && (!exact || n > 0 && Size(n) < MiB):
		return 0, fmt.Errorf("size %s would be bytes: give a unit, such as %sM or %sG", quote(s), number, number)
	}
	return Size(n), nil
}

// String is exact: it uses the largest unit that divides the size.
func (s Size) String() string {
	if s == 0 {
		return "0"
	}
	unit := "B"
	for i := 0; i < len(sizeUnits) && s%1024 == 0; i++ {
		s, unit = s/1024, sizeUnits[i:i+1]
	}
	return strconv.FormatInt(int64(s), 10) + unit
}

// Rounded is for people: at most one decimal, as in "23.5G".
func (s Size) Rounded() string {
	if s == 0 {
		return "0"
	}
	n, unit := float64(s), "B"
	for i := 0; i < len(sizeUnits) && n >= 1024; i++ {
		n, unit = n/1024, sizeUnits[i:i+1]
	}
	return strings.TrimSuffix(strconv.FormatFloat(n, 'f', 1, 64), ".0") + unit
}

// MarshalText writes what [Size.String] does.
func (s Size) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads what [ParseSize] does.
func (s *Size) UnmarshalText(text []byte) (err error) {
	*s, err = ParseSize(string(text))
	return err
}

// MarshalJSON writes a JSON number of bytes.
func (s Size) MarshalJSON() ([]byte, error) { return strconv.AppendInt(nil, int64(s), 10), nil }

// UnmarshalJSON reads a string, or any number of bytes: measured sizes may be small.
func (s *Size) UnmarshalJSON(data []byte) error {
	if n, err := strconv.ParseUint(string(data), 10, 63); err == nil {
		*s = Size(n)
		return nil
	}
	return unmarshalScalar(data, s)
}
