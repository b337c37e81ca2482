package slurm

import (
	"cmp"
	"time"
)

type setter func(r *request, long, value string) error

func isAlwaysSo(*request, string, string) error { return nil }

func setsText(field func(*request) *string) setter {
	return func(r *request, _, value string) error { *field(r) = value; return nil }
}

func setsTrue(field func(*request) *bool) setter {
	return func(r *request, _, _ string) error { *field(r) = true; return nil }
}

func setsCount(field func(*request) *int) setter {
	return func(r *request, long, value string) error {
		n, ok := wholeNumber(value)
		if !ok || n == 0 {
			return rejectf("Invalid numeric value %q for --%s.", value, long)
		} else if n > maxCount {
			return rejectf("--%s is %d; the limit is %d", long, n, maxCount)
		}
		*field(r) = n
		return nil
	}
}

func setsSeconds(field func(*request) *time.Duration) setter {
	return func(r *request, long, value string) error {
		n, ok := wholeNumber(cmp.Or(value, "1"))
		if *field(r) = time.Duration(n) * time.Second; !ok {
			return invalidValue(long)
		}
		return nil
	}
}
