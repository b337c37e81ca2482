package api

import (
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
)

// CPUs is an amount of processor in thousandths of a CPU. It is written as a
// number of CPUs ("2", "0.5") or of thousandths ("500m").
type CPUs int64

// CPU is one whole CPU: one hardware thread.
const CPU CPUs = 1000

const maxCPUs = 1_000_000_000 * CPU

var decimal = lazyRegexp(`^(\d{1,20}(\.\d{0,20})?|\.\d{1,20})$`)

// scale multiplies a decimal number by unit without rounding error. It rounds
// down, and says whether nothing was lost.
func scale(number string, unit int64) (product int64, exact, ok bool) {
	if n, err := strconv.ParseUint(number, 10, 63); err == nil && int64(n) <= math.MaxInt64/max(unit, 1) {
		return int64(n) * unit, true, true
	} else if !decimal().MatchString(number) {
		return 0, false, false
	}
	r, ok := new(big.Rat).SetString(number)
	if !ok {
		return 0, false, false
	}
	r.Mul(r, big.NewRat(unit, 1))
	whole := new(big.Int).Quo(r.Num(), r.Denom())
	return whole.Int64(), r.IsInt(), whole.IsInt64()
}

// ParseCPUs reads an amount such as "2", "0.5" or "500m".
func ParseCPUs(s string) (CPUs, error) {
	number, unit := strings.TrimSpace(s), CPU
	if milli, ok := strings.CutSuffix(number, "m"); ok {
		number, unit = milli, 1
	}
	n, exact, ok := scale(number, int64(unit))
	switch {
	case !ok || CPUs(n) > maxCPUs:
		return 0, fmt.Errorf("%s is not a number of CPUs: write 2, 0.5 or 500m", quote(s))
	case !exact:
		return 0, fmt.Errorf("%s is finer than a thousandth of a CPU", quote(s))
	}
	return CPUs(n), nil
}

// Whole reports whether c is a whole number of CPUs, which a task gets for itself.
func (c CPUs) Whole() bool { return c%CPU == 0 }

func (c CPUs) String() string { return strconv.FormatFloat(float64(c)/float64(CPU), 'f', -1, 64) }

// MarshalText writes the number of CPUs.
func (c CPUs) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText reads what [ParseCPUs] does.
func (c *CPUs) UnmarshalText(text []byte) (err error) {
	*c, err = ParseCPUs(string(text))
	return err
}

// MarshalJSON writes a JSON number.
func (c CPUs) MarshalJSON() ([]byte, error) { return c.MarshalText() }

// UnmarshalJSON reads a JSON number or string.
func (c *CPUs) UnmarshalJSON(data []byte) error { return unmarshalScalar(data, c) }
