package manifest

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
)

// maxDepth bounds how deep lists and mappings nest.
const maxDepth = 32

// bounds are the limits of one file. They also hold with every alias written out.
type bounds struct {
	size api.Size
	// values counts the keys, values, lists and mappings together.
	values int
}

var (
	manifestBounds = bounds{limit.Request, 1_000_000}
	// A workload goes to no pool, and may have hundreds of thousands of jobs.
	workloadBounds = bounds{128 * api.MiB, 16_000_000}
)

const (
	nullTag   = "!!null"
	stringTag = "!!str"
	mergeTag  = "!!merge"
)

// parse returns the documents of a file that are not empty, once it is known
// that they are within the limits.
func parse(file string, r io.Reader) ([]*yaml.Node, error) {
	text, err := manifestBounds.read(file, r)
	if err != nil {
		return nil, err
	}
	return manifestBounds.parse(file, text)
}

func (most bounds) read(file string, r io.Reader) (string, error) {
	text, err := ReadText(file, r, most.size)
	if errors.Is(err, ErrNotText) {
		err = fmt.Errorf("%w: save the file as UTF-8", err)
	}
	return asStrictJSON(text), err
}

func (most bounds) parse(file, text string) ([]*yaml.Node, error) {
	// The YAML parser refuses some JSON: surrogate pairs, and values that simply follow each other.
	roots, err := parseJSON(file, text, most)
	if errors.Is(err, errNotJSON) {
		roots, err = parseYAML(file, text)
	}
	if err != nil {
		return nil, err
	}
	b := budget{file: file, most: most}
	for _, root := range roots {
		if err := b.spend(root, 0); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(roots, isNull), nil
}

func parseYAML(file, text string) ([]*yaml.Node, error) {
	var roots []*yaml.Node
	for dec := yaml.NewDecoder(strings.NewReader(withoutVersion(text))); ; {
		var doc yaml.Node
		if err := dec.Decode(&doc); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, syntaxError(file, text, err)
		}
		for _, root := range doc.Content {
			roots = append(roots, resolve(root))
		}
	}
}

// withoutVersion makes a comment of the directive for YAML 1.2, which the parser would refuse.
func withoutVersion(text string) string {
	const directive = "\n%YAML 1.2"
	return strings.ReplaceAll("\n"+text, directive, "\n#")[1:]
}

// budget measures a file as if its aliases were written out. It stops at the
// first limit, so an alias bomb or a cycle costs no more than a file within them.
type budget struct {
	file   string
	most   bounds
	values int
	text   api.Size
}

func (b *budget) spend(n *yaml.Node, depth int) error {
	at := Position{b.file, n.Line}
	n = resolve(n)
	b.values++
	b.text += api.Size(len(n.Value))
	switch {
	case b.values > b.most.values:
		return b.most.tooMany(at)
	case b.text > b.most.size:
		return at.Errorf("with its aliases written out, the file is larger than the limit, %s", b.most.size)
	case depth == maxDepth && n.Kind != yaml.ScalarNode:
		return tooDeep(at)
	}
	for _, child := range n.Content {
		if err := b.spend(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func tooDeep(at Position) error {
	return at.Errorf("lists and mappings are nested deeper than the limit, %d", maxDepth)
}

func (most bounds) tooMany(at Position) error {
	return at.Errorf("with any aliases written out, the file has more values than the limit, %d", most.values)
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == nullTag }
