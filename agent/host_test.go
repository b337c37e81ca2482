package agent

import (
	"testing"

	"k8s.io/utils/cpuset"

	"github.com/muster/muster/topology"
)

// FuzzParseReserved checks that only CPUs of the host can be reserved.
func FuzzParseReserved(f *testing.F) {
	for _, s := range []string{"", "0-1, 3", "2-1", "0-4000000000", "-1", "1 1"} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, list string) {
		reserved, err := parseReserved(list, []topology.CPU{{ID: 0}, {ID: 1}, {ID: 2}, {ID: 3}})
		if err == nil && !reserved.IsSubsetOf(cpuset.New(0, 1, 2, 3)) {
			t.Fatalf("%q reserves %s", list, reserved)
		}
	})
}
