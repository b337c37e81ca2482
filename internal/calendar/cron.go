package calendar

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

var (
	parser     = cron.NewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow)
	fieldNames = []string{"minute", "hour", "day of the month", "month", "day of the week"}
	weekdays   = []string{"sun", "mon", "tue", "wed", "thu", "fri", "sat"}
	shorthands = map[string]string{
		"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@midnight": "0 0 * * *", "@weekly": "0 0 * * 0",
		"@monthly": "0 0 1 * *", "@yearly": "0 0 1 1 *", "@annually": "0 0 1 1 *",
	}
	shortNames = strings.NewReplacer(
		"sunday", "sun", "monday", "mon", "tuesday", "tue", "wednesday", "wed", "thursday", "thu", "friday", "fri", "saturday", "sat",
		"january", "jan", "february", "feb", "march", "mar", "april", "apr", "june", "jun", "july", "jul", "august", "aug",
		"september", "sep", "october", "oct", "november", "nov", "december", "dec",
	)
)

// star is how the parser marks a field that is *.
const star = 1 << 63

func newLine(text, zoneName string) (*line, error) {
	l, err := parseLine(text)
	if err != nil {
		return nil, fmt.Errorf("the cron line %.100q %w", text, err)
	}
	l.zone, err = findZone(zoneName)
	return l, err
}

// parseLine returns an error that completes a sentence about the line.
func parseLine(text string) (*line, error) {
	fields, err := splitLine(text)
	if err != nil {
		return nil, err
	}
	parsed, err := parser.Parse(strings.Join(fields, " "))
	if err != nil {
		return nil, blameField(fields, err)
	}
	spec := parsed.(*cron.SpecSchedule)
	l := &line{minutes: spec.Minute &^ star, hours: spec.Hour &^ star, days: days{
		ofMonth: spec.Dom &^ star, months: spec.Month &^ star, ofWeek: spec.Dow &^ star, either: (spec.Dom|spec.Dow)&star == 0,
	}}
	switch {
	case l.minutes == 0 || l.hours == 0 || !l.days.occur():
		return nil, errors.New("never fires: no year has such a day and time")
	case bits.OnesCount64(l.minutes) > 1:
		l.period = byMinute
	case bits.OnesCount64(l.hours) == 1:
		l.period = byDay
	case strings.Contains(fields[1], ","):
		l.period = listed
	default:
		l.period = byHour
	}
	return l, nil
}

// splitLine returns five fields, in the spellings that the parser knows.
func splitLine(text string) ([]string, error) {
	text = strings.ToLower(strings.TrimSpace(text))
	if long, ok := shorthands[text]; ok {
		text = long
	}
	fields := strings.Fields(shortNames.Replace(text))
	switch {
	case strings.HasPrefix(text, "tz=") || strings.HasPrefix(text, "cron_tz="):
		return nil, errors.New("names a zone: give that as timeZone")
	case strings.HasPrefix(text, "@every"):
		return nil, errors.New(`has no fixed times: give five fields, such as "*/10 * * * *" for every ten minutes`)
	case strings.HasPrefix(text, "@"):
		return nil, errors.New("is not known: give five fields, or @hourly, @daily, @weekly, @monthly or @yearly")
	case len(fields) != len(fieldNames):
		return nil, fmt.Errorf("must have five fields, not %d: %s", len(fields), strings.Join(fieldNames, ", "))
	}
	// Cron would take */90 for "at minute 0", which is never what was meant.
	for i, size := range []int{60, 24, 31, 12, 7} {
		for part := range strings.SplitSeq(fields[i], ",") {
			_, step, _ := strings.Cut(part, "/")
			if n, err := strconv.Atoi(step); err == nil && n > size {
				return nil, fmt.Errorf("steps the %s by %d; a step starts afresh in each round of its field, so it can be at most %d", fieldNames[i], n, size)
			}
		}
	}
	parts := strings.Split(fields[4], ",")
	for i, part := range parts {
		parts[i] = sundayFirst(part)
	}
	fields[4] = strings.Join(parts, ",")
	return fields, nil
}

// sundayFirst rewrites a day of the week, or a range, that has Sunday at the end of the week, as in 7, 5-7 and fri-sun.
func sundayFirst(part string) string {
	number := func(name string) int {
		if n, err := strconv.Atoi(name); err == nil {
			return n
		}
		return slices.Index(weekdays, name)
	}
	span, stepText, stepped := strings.Cut(part, "/")
	low, high, isRange := strings.Cut(span, "-")
	step, _ := strconv.Atoi(stepText)
	if !stepped {
		step = 1
	}
	if !isRange {
		high = low
	}
	from, to := number(low), number(high)
	if to == 0 && from > 0 {
		to = 7
	}
	if to != 7 || from < 0 || from > 7 || step < 1 {
		return part
	}
	var list []string
	for d := from; d <= to; d += step {
		list = append(list, weekdays[d%7])
	}
	return strings.Join(list, ",")
}

// blameField finds the field that the parser has refused, since it does not say.
func blameField(fields []string, whole error) error {
	for i, field := range fields {
		alone := []string{"*", "*", "*", "*", "*"}
		alone[i] = field
		if _, err := parser.Parse(strings.Join(alone, " ")); err != nil {
			return fmt.Errorf("has %.100q for the %s; give %s, or *, a range, a step or a list of those", field, fieldNames[i],
				[]string{"0 to 59", "0 to 23", "1 to 31", "1 to 12 or jan to dec", "0 to 7 or sun to sat"}[i])
		}
	}
	return fmt.Errorf("cannot be read: %w", whole)
}

// occur reports whether any year has one of the days.
func (d days) occur() bool {
	for month := time.January; month <= time.December; month++ {
		longest := time.Date(2000, month+1, 0, 0, 0, 0, 0, time.UTC).Day()
		ofMonth, ofWeek := d.ofMonth&(2<<longest-1) != 0, d.ofWeek != 0
		if d.months>>month&1 != 0 && (ofMonth && ofWeek || d.either && (ofMonth || ofWeek)) {
			return true
		}
	}
	return false
}
