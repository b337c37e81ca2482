package cli

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/muster/muster/api"
)

// printDiagnoses gives each check a line with its worst severity, and beneath it what is wrong. wide adds the nodes, and hints.
func printDiagnoses(w io.Writer, findings []api.Diagnosis, wide bool) error {
	const indent = "         "
	out, columns := bufio.NewWriter(w), terminalWidth(w)
	for i, d := range findings {
		if d.Severity == api.SeverityOK {
			writeWrapped(out, columns, fmt.Sprintf("%-9s%-15s", d.Severity, printable(string(d.Check))), d.Message)
		} else {
			if i == 0 || findings[i-1].Check != d.Check {
				fmt.Fprintf(out, "%-9s%s\n", printable(string(d.Severity)), printable(string(d.Check)))
			} else if slices.ContainsFunc(findings[:i], func(o api.Diagnosis) bool { return o.Check == d.Check && o.Severity != d.Severity }) {
				d.Message = "(" + string(d.Severity) + ") " + d.Message
			}
			writeWrapped(out, columns, indent, d.Message)
		}
		if wide && len(d.Nodes) > 1 {
			nodes := strings.Join(d.Nodes, " ")
			if d.MoreNodes > 0 {
				nodes += fmt.Sprintf(" and %d more", d.MoreNodes)
			}
			writeWrapped(out, columns, indent+"  nodes: ", nodes)
		}
		if d.Remedy != "" && (wide || d.Severity != api.SeverityOK) {
			// The terminal wraps this one, so that a command in it can be copied whole.
			fmt.Fprintf(out, "%s  remedy: %s\n", indent, printable(d.Remedy))
		}
	}
	fmt.Fprintf(out, "\n%s, %s\n", counted(tally(findings, api.SeverityFault), "fault"), counted(tally(findings, api.SeverityWarning), "warning"))
	return out.Flush()
}

// writeWrapped writes text after a prefix, and goes on beneath it. It does not wrap if columns is 0.
func writeWrapped(w io.Writer, columns int, prefix, text string) {
	const leastRoom = 20
	line, room := "", max(columns-len(prefix), leastRoom)
	for word := range strings.SplitSeq(printable(text), " ") {
		if columns > 0 && line != "" && displayWidth(line+word) >= room {
			fmt.Fprintln(w, prefix+strings.TrimRight(line, " "))
			prefix, line = strings.Repeat(" ", len(prefix)), ""
		}
		line += word + " "
	}
	fmt.Fprintln(w, prefix+strings.TrimRight(line, " "))
}
