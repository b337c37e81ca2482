package manifest

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/muster/muster/internal/calendar"
)

// ParseTime reads a time whose date starts with the year: RFC 3339,
// "2027-01-05 09:00", "2027/01/05" and the like. One without a zone is in local.
func ParseTime(s string, local *time.Location) (time.Time, error) {
	text := strings.ToUpper(strings.Join(strings.Fields(s), " "))
	text = strings.NewReplacer("/", "-", " UTC", "Z", " GMT", "Z", " Z", "Z", " +", "+", " -", "-", " ", "T").Replace(text)
	for _, layout := range []string{"2006-1-2T15:04:05", "2006-1-2T15:04", "2006-1-2"} {
		for _, zone := range []string{"Z07:00", "", "Z0700", "Z07"} {
			if t, err := time.ParseInLocation(layout+zone, text, local); err == nil {
				return t, nil
			}
		}
	}
	if regexp.MustCompile(`^\d\d?[-.]\d\d?[-.]\d\d`).MatchString(text) {
		return time.Time{}, fmt.Errorf("the date %s is ambiguous, since either the day or the month may come first: write year-month-day, as in 2027-01-05", clip(s))
	}
	return time.Time{}, fmt.Errorf("%s is not a time: write 2027-01-05, 2027-01-05 09:00 or 2027-01-05T09:00:00Z", clip(s))
}

// ParseTimeIn is [ParseTime] for a workflow, whose schedule names the zone; "" is UTC. A time without an offset
// that the clocks repeat or skip is the one at which a daily schedule would fire.
func ParseTimeIn(s, zone string) (time.Time, error) {
	location, err := calendar.Zone(zone)
	if err != nil {
		return time.Time{}, err
	}
	t, err := ParseTime(s, time.UTC)
	if err != nil {
		return t, err
	}
	if elsewhere, _ := ParseTime(s, time.FixedZone("", 1)); elsewhere.Equal(t) { // so it has an offset of its own
		return t.In(location), nil
	}
	return calendar.Date(t, zone)
}
