package manifest

import (
	"reflect"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/calendar"
)

// schedule reads a start and an end in the schedule's own zone, wherever among its fields that stands.
func (d decoder) schedule(n *yaml.Node, s *api.Schedule, path string) error {
	if n.Kind != yaml.MappingNode {
		return d.mismatch(n, path, `a mapping, as in {cron: "0 17 * * *", timeZone: Europe/Paris}`)
	}
	entries, err := d.entries(n, path, fold)
	if err != nil {
		return err
	}
	if err := d.fields(entries, reflect.ValueOf(s).Elem(), path); err != nil {
		return err
	}
	s.Cron, s.TimeZone = strings.TrimSpace(s.Cron), strings.TrimSpace(s.TimeZone)
	if s.TimeZone != "" {
		zone, err := calendar.Zone(s.TimeZone)
		if err != nil {
			return d.at(valueOf(entries, "timezone")).Errorf("%s: %w", path, err)
		}
		s.TimeZone = zone.String()
	}
	if s.Cron != "" {
		if _, err := calendar.New(*s); err != nil {
			return d.at(valueOf(entries, "cron")).Errorf("%s: %w", path, err)
		}
	}
	for key, into := range map[string]*time.Time{"start": &s.Start, "end": &s.End} {
		if value := valueOf(entries, key); value != nil && !isNull(value) {
			if *into, err = ParseTimeIn(value.Value, s.TimeZone); err != nil {
				return d.at(value).Errorf("%s: %w", join(path, key), err)
			}
		}
	}
	return nil
}
