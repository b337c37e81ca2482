package cli

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster/muster/api"
)

func TestPrintDiagnoses(t *testing.T) {
	var out strings.Builder
	err := printDiagnoses(&out, []api.Diagnosis{
		{Check: api.CheckDisk, Severity: api.SeverityFault, Message: "w: \x1b[2J\nok  quorum", Remedy: "du\r", Nodes: []string{"w", "x"}, MoreNodes: 7},
		{Check: api.CheckDisk, Severity: api.SeverityWarning, Message: "low", Remedy: "make room"},
		{Check: api.CheckHTTP, Severity: api.SeverityOK, Message: "on loopback", Remedy: "--http"},
	}, true)
	writeWrapped(&out, 30, "ok  ", "these words are too many for one line of thirty columns")
	const want = `fault    disk
         w: \x1b[2J\nok  quorum
           nodes: w x and 7 more
           remedy: du\r
         (warning) low
           remedy: make room
ok       http           on loopback
           remedy: --http

1 fault, 1 warning
ok  these words are too many
    for one line of thirty
    columns
`
	if diff := cmp.Diff(want, out.String()); diff != "" || err != nil {
		t.Errorf("%v\n%s", err, diff)
	}
}
