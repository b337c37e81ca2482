package manifest

import (
	"fmt"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

var plainTexts = []string{
	"- {kind: Job, name: j-1, resources: {cpus: 0.5, mem: 2G}, array: 1-9%2, priority: -5, command: [a, \"b c\", '1'], env: {}}\n- {kind: Node}\n",
	"# made\nkind: Job # one\nresources:\n  cpus: 2\ncommand:\n- a\n- \"b\"\nroles:\n  - name: x\n    tasks: 2\n  - [a]\n---\n\n{a: b}\n---\n",
	"[\n {\"kind\":\"Job\", \"tasks\": 1e3,\n  \"hold\": true},\n {}\n]",
	"{\"a\": 1}\n{\"b\": [2, 3]}\n",
}

func outline(nodes []*yaml.Node) string {
	var b strings.Builder
	for _, n := range nodes {
		fmt.Fprintf(&b, "(%d %q line %d, null %t%s)", n.Kind, n.Value, n.Line, isNull(n), outline(n.Content))
	}
	return b.String()
}

func TestGeneratedTextIsPlain(t *testing.T) {
	for _, text := range plainTexts {
		if !parsePlain(text, func(*yaml.Node, bool) bool { return true }) {
			t.Errorf("declined: %q", text)
		}
	}
}

// FuzzPlain holds the quick parser against the libraries.
func FuzzPlain(f *testing.F) {
	for _, text := range append(plainTexts, "a: b\n c\n", "{a: 1}\n{b: 2}\n", "a:\nb: 1\n", "a: null", "a: 'b''c'", "[a b]", "- a\nb: c", "{a:b}", "a: b: c", "[a: b]", " a: 1\nb: 2") {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var got, want strings.Builder
		if !parsePlain(text, func(n *yaml.Node, listed bool) bool {
			fmt.Fprintln(&got, listed, outline([]*yaml.Node{n}))
			return true
		}) {
			return
		}
		roots, err := workloadBounds.parse("f", text)
		for _, root := range roots {
			listed, objects := root.Kind == yaml.SequenceNode, []*yaml.Node{root}
			if listed {
				objects = root.Content
			}
			for _, n := range objects {
				fmt.Fprintln(&want, listed, outline([]*yaml.Node{n}))
			}
		}
		if err != nil || got.String() != want.String() {
			t.Errorf("%q gives %s, and from the libraries %s, %v", text, &got, &want, err)
		}
	})
}

func TestAWorkloadThatIsPlainOnlyAtFirstIsReadOnce(t *testing.T) {
	w, err := ReadWorkload("w.yaml", strings.NewReader("- {kind: Job, name: a}\n- {kind: Job, name: &b b}\n"))
	if err != nil || len(w.Jobs) != 2 || w.Jobs[1].Source != "w.yaml:2" {
		t.Errorf("it gives %+v, %v", w, err)
	}
}
