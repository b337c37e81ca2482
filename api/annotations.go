package api

import (
	"fmt"

	"github.com/muster/muster/internal/limit"
)

// Annotations are notes on a job, for people and tools. Keys are as those of [Labels]; values are any text. Every user sees them.
type Annotations map[string]string

func (a Annotations) validate() error {
	if len(a) > limit.Labels {
		return fmt.Errorf("there are %d annotations; the limit is %d", len(a), limit.Labels)
	}
	size := 0
	for _, key := range sortedKeys(a) {
		if len(key) > maxLabel || !validKey().MatchString(key) {
			return fmt.Errorf("annotations: key %s must be letters and digits, with . _ - or / between them", quote(key))
		} else if err := checkText("annotation "+key, a[key], limit.Annotations); err != nil {
			return err
		}
		size += len(key) + len(a[key])
	}
	if size > limit.Annotations {
		return fmt.Errorf("the annotations are %d bytes together; the limit is %s", size, Size(limit.Annotations))
	}
	return nil
}
