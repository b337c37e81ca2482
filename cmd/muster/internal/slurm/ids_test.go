package slurm

import (
	"testing"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
)

func TestTaskNumbersAreReversible(t *testing.T) {
	seen := map[uint64]bool{}
	for _, job := range []api.JobID{1, 42, 900_000_000, 7_000_000_000} {
		if _, _, isTask := splitNumber(uint64(job)); isTask {
			t.Errorf("job %d is taken for a task", job)
		}
		for _, index := range []int{0, 3, shortIndexes - 1, shortIndexes, limit.Index} {
			n := taskNumber(job, index)
			if j, i, isTask := splitNumber(n); j != job || i != index || !isTask || seen[n] {
				t.Errorf("%d_%d is %d, which reads as %d_%d", job, index, n, j, i)
			}
			if seen[n] = true; n >= 1<<53 && job <= 900_000_000 && index < shortIndexes {
				t.Errorf("%d_%d is %d, which a float cannot hold", job, index, n)
			}
		}
	}
}

func TestJobRefs(t *testing.T) {
	for text, want := range map[string]string{
		"12": "12", "12_3": "12_3", "12_*": "12", "12_[1-3,7%2]": "12_[1-3,7]", "12_[3,1-4,2]": "12_[1-4]", "12.0": "12.0", "12_3.batch": "12_3.batch",
		"100420000003": "42_3", "100420000003.1": "42_3.1",
		"": "", "0": "", "abc": "", "-1": "", "12_": "", "12_[1": "", "12_[5-1]": "", "12.": "", "12.x": "", "100420000003_1": "", "12_1%2": "",
	} {
		if ref, ok := parseJobRef(text); ok != (want != "") || ok && ref.String() != want {
			t.Errorf("%q reads as %s, %t; want %q", text, ref, ok, want)
		}
	}
}
