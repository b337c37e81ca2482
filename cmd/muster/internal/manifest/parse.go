package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
)

// Limits of one file, beside its size, [limit.Request]. All three also hold
// with every alias written out.
const (
	// MaxDepth bounds how deep lists and mappings nest.
	MaxDepth = 32
	// MaxValues bounds the keys, values, lists and mappings together.
	MaxValues = 1_000_000
)

const (
	nullTag   = "!!null"
	stringTag = "!!str"
	mergeTag  = "!!merge"
)

// parse returns the documents of a file that are not empty, once it is known
// that they are within the limits.
func parse(file string, r io.Reader) ([]*yaml.Node, error) {
	text, err := ReadText(file, r, limit.Request)
	if errors.Is(err, ErrNotText) {
		err = fmt.Errorf("%w: save the file as UTF-8", err)
	}
	if err != nil {
		return nil, err
	}
	text = asStrictJSON(text)
	// The YAML parser refuses some JSON: surrogate pairs, and values that simply follow each other.
	roots, err := parseJSON(file, text)
	if errors.Is(err, errNotJSON) {
		roots, err = parseYAML(file, text)
	}
	if err != nil {
		return nil, err
	}
	b := budget{file: file}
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

// syntaxError gives the parser's error a position. The parser names no line for
// the first one, for an unknown alias and for a control character.
func syntaxError(file, text string, err error) error {
	at, message := Position{file, 1}, strings.TrimPrefix(err.Error(), "yaml: ")
	lineAt := func(offset int) int { return 1 + strings.Count(text[:max(offset, 0)], "\n") }
	if rest, ok := strings.CutPrefix(message, "line "); ok {
		var number string
		number, message, _ = strings.Cut(rest, ": ")
		at.Line, _ = strconv.Atoi(number)
	}
	switch anchor, unknown := strings.CutPrefix(message, "unknown anchor '"); {
	case unknown:
		anchor, _, _ = strings.Cut(anchor, "'")
		at.Line = lineAt(strings.Index(text, "*"+anchor))
	case strings.HasPrefix(message, "control characters"):
		at.Line = lineAt(strings.IndexFunc(text, func(r rune) bool { return unicode.IsControl(r) && !unicode.IsSpace(r) }))
	case strings.HasPrefix(message, "exceeded max depth"):
		return tooDeep(at)
	case opensAsJSON(text): // the YAML parser names the line on which the list or the mapping began
		if e, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(text), new(json.RawMessage))); ok && !strings.Contains(e.Error(), "top-level") {
			at.Line, message = lineAt(int(e.Offset)-1), e.Error()
		}
	}
	return at.Errorf("this is not valid YAML or JSON: %s%s", message, likelyCause(text, at.Line))
}

// opensAsJSON reports whether a text is one document that starts with a quoted key in braces.
func opensAsJSON(text string) bool {
	rest, braced := strings.CutPrefix(strings.TrimSpace(text), "{")
	return braced && strings.HasPrefix(strings.TrimSpace(rest), `"`) && !strings.Contains(text, "\n---")
}

// likelyCause looks around the line of a syntax error for what pasting leaves
// behind, since the parser may notice a line early or late.
func likelyCause(text string, at int) string {
	number := 0
	for line := range strings.Lines(text) {
		var cause string
		switch number++; {
		case number < at-1 || number > at+1:
		case strings.HasPrefix(line, "```"):
			cause = "is a Markdown fence: remove it"
		case strings.HasPrefix(strings.TrimSpace(line), "//"):
			cause = "is no comment here: write # for //"
		case strings.Contains(line, "\u00a0"):
			cause = "has a no-break space: type a plain one"
		case strings.HasPrefix(strings.TrimLeft(line, " "), "\t") && !strings.HasPrefix(strings.TrimSpace(text), "{"):
			cause = "is indented with a tab: YAML needs spaces"
		case strings.Contains(line, " @") || strings.Contains(line, "[@") || strings.Contains(line, ",@"):
			cause = "has a word that starts with @: put it in quotes"
		case strings.Contains(line, "cron: *"):
			cause = "has a cron line that starts with *: put it in quotes"
		}
		if cause != "" {
			return fmt.Sprintf("; line %d %s", number, cause)
		}
	}
	return ""
}

var errNotJSON = errors.New("not JSON")

// jsonParser turns JSON into the nodes that YAML would give.
type jsonParser struct {
	*json.Decoder
	text    string
	at      Position
	counted int64 // the offset up to which at has counted lines
	values  int
}

func parseJSON(file, text string) ([]*yaml.Node, error) {
	p := jsonParser{Decoder: json.NewDecoder(strings.NewReader(text)), text: text, at: Position{file, 1}}
	p.UseNumber()
	var roots []*yaml.Node
	for p.More() {
		root, err := p.value(0)
		if err != nil {
			return nil, err
		}
		roots = append(roots, root)
	}
	if _, err := p.Token(); !errors.Is(err, io.EOF) {
		return nil, errNotJSON
	}
	return roots, nil
}

func (p *jsonParser) value(depth int) (*yaml.Node, error) {
	token, err := p.Token()
	if err != nil {
		return nil, errNotJSON
	}
	p.at.Line += strings.Count(p.text[p.counted:p.InputOffset()], "\n")
	p.counted = p.InputOffset()
	if p.values++; p.values > MaxValues {
		return nil, tooMany(p.at)
	}
	n := &yaml.Node{Kind: yaml.ScalarNode, Tag: stringTag, Line: p.at.Line}
	switch token {
	case nil:
		n.Tag = nullTag
		return n, nil
	case json.Delim('['):
		n.Kind = yaml.SequenceNode
	case json.Delim('{'):
		n.Kind = yaml.MappingNode
	default:
		n.Value = fmt.Sprint(token)
		return n, nil
	}
	if depth == MaxDepth {
		return nil, tooDeep(p.at)
	}
	for p.More() {
		child, err := p.value(depth + 1)
		if err != nil {
			return nil, err
		}
		n.Content = append(n.Content, child)
	}
	if _, err := p.Token(); err != nil {
		return nil, errNotJSON
	}
	return n, nil
}

// budget measures a file as if its aliases were written out. It stops at the
// first limit, so an alias bomb or a cycle costs no more than a file within them.
type budget struct {
	file   string
	values int
	text   api.Size
}

func (b *budget) spend(n *yaml.Node, depth int) error {
	at := Position{b.file, n.Line}
	n = resolve(n)
	b.values++
	b.text += api.Size(len(n.Value))
	switch {
	case b.values > MaxValues:
		return tooMany(at)
	case b.text > limit.Request:
		return at.Errorf("with its aliases written out, the file is larger than the limit, %s", api.Size(limit.Request))
	case depth == MaxDepth && n.Kind != yaml.ScalarNode:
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
	return at.Errorf("lists and mappings are nested deeper than the limit, %d", MaxDepth)
}

func tooMany(at Position) error {
	return at.Errorf("with any aliases written out, the file has more values than the limit, %d", MaxValues)
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == nullTag }
