package manifest

import (
	"encoding"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"
)

// setScalar reads text as the type of v wants it.
func setScalar(v reflect.Value, text string) (err error) {
	switch into := v.Addr().Interface().(type) {
	case *string:
		*into = text
		return nil
	case *time.Time:
		*into, err = ParseTime(text, time.Local)
		return err
	case encoding.TextUnmarshaler:
		return into.UnmarshalText([]byte(text))
	}
	word := strings.ToLower(strings.TrimSpace(text))
	switch v.Kind() {
	case reflect.String: // a named string type is an enumeration
		v.SetString(word)
		return nil
	case reflect.Bool:
		switch word {
		case "true", "yes", "on":
			v.SetBool(true)
		case "false", "no", "off":
			v.SetBool(false)
		default:
			return fmt.Errorf("%s is neither true nor false", clip(text))
		}
		return nil
	}
	return setNumber(v, word)
}

// setNumber reads decimal numbers only: in YAML 1.2, 010 is ten.
func setNumber(v reflect.Value, text string) error {
	const largestExact = 1 << 53
	n, err := strconv.ParseFloat(text, 64)
	switch {
	case err != nil || math.IsNaN(n):
		return fmt.Errorf("%s is not a number: write digits, without separators or a unit", clip(text))
	case math.Abs(n) >= largestExact || v.CanUint() && n < 0:
		return fmt.Errorf("%s is out of range", clip(text))
	case v.CanFloat():
		v.SetFloat(n)
	case n != math.Trunc(n):
		return fmt.Errorf("%s is not a whole number", clip(text))
	case v.CanUint():
		v.SetUint(uint64(n))
	default:
		v.SetInt(int64(n))
	}
	return nil
}
