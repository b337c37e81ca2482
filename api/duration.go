package api

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Duration is a length of time, written "90s", "1h30m", "2d", "1:30:00" or
// "2-12:00:00". A bare number is refused.
type Duration time.Duration

const (
	day = 24 * time.Hour
	// maxDuration keeps the sum of a time and a duration inside an int64 of nanoseconds.
	maxDuration = 36500 * day
)

var (
	clockDuration = lazyRegexp(`^(?:(\d{1,5})-)?(\d{1,6}):([0-5]?\d):([0-5]?\d)$`)
	shortClock    = lazyRegexp(`^\d+:\d+$`)
)

// ParseDuration reads a [Duration].
func ParseDuration(s string) (Duration, error) {
	if d, err := time.ParseDuration(s); err == nil && d > 0 && d <= maxDuration && s[0] != '+' {
		return Duration(d), nil
	}
	text := strings.ToLower(strings.Join(strings.Fields(s), ""))
	switch {
	case decimal().MatchString(text):
		return 0, fmt.Errorf("duration %s has no unit: write %ss, %sm or %sh", quote(s), text, text, text)
	case shortClock().MatchString(text):
		return 0, fmt.Errorf("duration %s could be hours or minutes: write %s:00 or 0:%s", quote(s), text, text)
	}
	if m := clockDuration().FindStringSubmatch(text); m != nil {
		text = fmt.Sprintf("0%sd%sh%sm%ss", m[1], m[2], m[3], m[4])
	}
	d, ok := parseUnits(text)
	if !ok {
		return 0, fmt.Errorf("%s is not a duration of up to 100 years: write 90s, 1h30m, 2d, 1:30:00 or 2-12:00:00", quote(s))
	}
	return Duration(d), nil
}

// parseUnits is time.ParseDuration with days, and without a sign.
func parseUnits(text string) (time.Duration, bool) {
	var total time.Duration
	if days, rest, ok := strings.Cut(text, "d"); ok {
		n, _, ok := scale(days, int64(day))
		if total, text = time.Duration(n), rest; !ok || total > maxDuration {
			return 0, false
		}
		if text == "" {
			return total, true
		}
	}
	d, err := time.ParseDuration(text)
	return total + d, err == nil && !strings.ContainsAny(text, "+-") && text != "0" && d <= maxDuration-total
}

// String leaves out the units that are zero: "2d", "1h30m".
func (d Duration) String() string {
	rest := time.Duration(d)
	if rest < time.Minute {
		return rest.String()
	}
	var b strings.Builder
	for i, unit := range []time.Duration{day, time.Hour, time.Minute} {
		if n := rest / unit; n > 0 {
			b.WriteString(strconv.FormatInt(int64(n), 10) + "dhm"[i:i+1])
		}
		rest %= unit
	}
	if rest > 0 {
		b.WriteString(rest.String())
	}
	return b.String()
}

// MarshalText writes what [Duration.String] does.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText reads what [ParseDuration] does.
func (d *Duration) UnmarshalText(text []byte) (err error) {
	*d, err = ParseDuration(string(text))
	return err
}

// UnmarshalJSON gives a bare number the same advice as a string of digits gets.
func (d *Duration) UnmarshalJSON(data []byte) error { return unmarshalScalar(data, d) }
