package main

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// An edition is what the foot of every page says.
type edition struct {
	version string
	date    time.Time
}

// A page is roff source, for the macros of man(7).
type page struct{ bytes.Buffer }

func render(cmd *cobra.Command, e edition) []byte {
	var p page
	p.linef(`.TH %s 1 %s "muster %s" "muster manual"`, escape(strings.ToUpper(pageName(cmd))), e.date.Format(time.DateOnly), escape(e.version))
	p.linef(".nh\n.ad l") // A hyphenated flag cannot be searched for.
	p.linef(".SH NAME\n%s \\- %s", escape(pageName(cmd)), escape(cmd.Short))

	cmd.InitDefaultHelpFlag()
	arguments := strings.TrimPrefix(cmd.UseLine(), cmd.CommandPath())
	if cmd.HasSubCommands() {
		arguments = " COMMAND" + arguments
	}
	p.linef(".SH SYNOPSIS\n\\fB%s\\fR%s", escape(cmd.CommandPath()), escape(arguments))

	p.linef(".SH DESCRIPTION")
	for paragraph := range strings.SplitSeq(cmp.Or(cmd.Long, cmd.Short+"."), "\n\n") {
		p.paragraph(paragraph)
	}
	p.commands(cmd)
	p.linef(".SH OPTIONS")
	cmd.LocalFlags().VisitAll(p.flag)
	cmd.InheritedFlags().VisitAll(p.flag)
	if cmd.Example != "" {
		p.linef(".SH EXAMPLES")
		p.paragraph(cmd.Example)
	}
	if cmd.HasParent() {
		p.linef(".SH SEE ALSO\n.BR %s (1)", escape(pageName(cmd.Parent())))
	}
	return p.Bytes()
}

func (p *page) linef(format string, args ...any) { fmt.Fprintf(p, format+"\n", args...) }

// paragraph fills text, unless it has indented lines.
func (p *page) paragraph(text string) {
	if strings.Contains("\n"+text, "\n ") {
		p.linef(".PP\n.nf\n%s\n.fi", escape(text))
	} else {
		p.linef(".PP\n%s", escape(text))
	}
}

func (p *page) commands(cmd *cobra.Command) {
	if !cmd.HasSubCommands() {
		return
	}
	p.linef(".SH COMMANDS")
	for _, group := range append(slices.Clone(cmd.Groups()), &cobra.Group{Title: "Others"}) {
		members := slices.DeleteFunc(children(cmd), func(c *cobra.Command) bool { return c.GroupID != group.ID })
		if len(members) > 0 && len(cmd.Groups()) > 0 {
			p.linef(".SS %s", escape(strings.TrimSuffix(group.Title, ":")))
		}
		for _, member := range members {
			p.linef(".TP\n.BR %s (1)\n%s", escape(pageName(member)), escape(member.Short))
		}
	}
}

func (p *page) flag(f *pflag.Flag) {
	if f.Hidden {
		return
	}
	value, usage := pflag.UnquoteUsage(f)
	title := `\fB` + escape("--"+f.Name) + `\fR`
	if f.Shorthand != "" {
		title = `\fB` + escape("-"+f.Shorthand) + `\fR, ` + title
	}
	if value != "" {
		title += ` \fI` + escape(value) + `\fR`
	}
	if !slices.Contains([]string{"", "false", "0", "0s", "[]"}, f.DefValue) {
		usage += " (default " + f.DefValue + ")"
	}
	p.linef(".TP\n%s\n%s", title, escape(usage))
}

func children(cmd *cobra.Command) []*cobra.Command {
	return slices.DeleteFunc(slices.Clone(cmd.Commands()), func(c *cobra.Command) bool { return c.Hidden })
}

func pageName(cmd *cobra.Command) string { return strings.ReplaceAll(cmd.CommandPath(), " ", "-") }

// escape keeps text from being taken for requests, and what a reader may paste from being typeset.
func escape(text string) string {
	text = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "~", `\(ti`, "^", `\(ha`, "\n.", "\n\\&.").Replace(text)
	if strings.HasPrefix(text, ".") {
		return `\&` + text
	}
	return text
}
