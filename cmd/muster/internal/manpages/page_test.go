package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestPages(t *testing.T) {
	dir := t.TempDir()
	if err := run([]string{dir, "1.2.3", "86400"}); err != nil {
		t.Fatal(err)
	}
	for name, parts := range map[string][]string{
		"muster.1":      {`.TH MUSTER 1 1970-01-02 "muster 1.2.3"`, ".SS Start jobs\n", `.BR muster\-version (1)`},
		"muster-node.1": {`\fBmuster node\fR COMMAND`, `.BR muster\-node\-drain (1)`},
		"muster-node-drain.1": {
			`\fBmuster node drain\fR NAME...`, `\fB\-\-deadline\fR \fIduration\fR`, `\fB\-\-socket\fR \fIpath\fR`,
			".nf\n  muster node drain", `.BR muster\-node (1)`,
		},
	} {
		text, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			t.Fatal(err)
		}
		for _, part := range parts {
			if !strings.Contains(string(text), part) {
				t.Errorf("%s lacks %q:\n%s", name, part, text)
			}
		}
	}
}

func TestEscape(t *testing.T) {
	if got, want := escape(".a\n./b \\n\n'c' --d"), "\\&.a\n\\&./b \\en\n\\(aqc\\(aq \\-\\-d"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
