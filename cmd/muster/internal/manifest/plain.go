package manifest

import (
	"encoding/json"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A plainParser reads the YAML and JSON that programs write for a large workload, several times as fast as the libraries, and one object at a time:
// ASCII, with no anchors, tags, escapes, nulls or scalars of several lines. It declines all else, faults included, and those then read it.
type plainParser struct {
	text string
	// at is on the line that begins at start.
	at, start, line int
	declined        bool
	// adjoined is set once a document has followed another with no separator, as only JSON may. flows counts the open brackets and braces.
	adjoined bool
	flows    int
	// nodes are used again for each object, which has taken the first so many. open holds the items of the collections that have not ended.
	nodes, open   []*yaml.Node
	taken, values int
	visit         plainVisit
}

// A plainVisit sees a document or, if listed is set, an item of one that is a list. It must keep no node, and returns false to decline.
type plainVisit func(n *yaml.Node, listed bool) bool

// parsePlain reports whether it has read all of a text. If not, what it has shown is void.
func parsePlain(text string, visit plainVisit) bool {
	for i := range len(text) {
		if c := text[i]; (c < ' ' || c > '~') && c != '\n' {
			return false
		}
	}
	p := &plainParser{text: text, line: 1, visit: visit}
	isJSON := true // so far
	for follows := false; !p.declined; {
		from := p.at
		if p.skip(); p.at == len(text) {
			p.declineIf(p.adjoined && (!isJSON || strings.TrimSpace(text[from:]) != ""))
			return !p.declined
		} else if p.atSeparator() {
			p.at, follows, isJSON = p.at+len("---"), false, false
			continue
		}
		p.taken = 0
		if root := p.block(0); root.Kind != yaml.SequenceNode {
			p.show(root, false)
		}
		p.adjoined, follows = p.adjoined || follows, true
		isJSON = isJSON && (!p.adjoined && len(strings.TrimSpace(text[p.at:])) == 0 || json.Valid([]byte(text[from:p.at])))
	}
	return false
}

func (p *plainParser) declineIf(is bool) { p.declined = p.declined || is }

// peek returns a line's end beyond the text.
func (p *plainParser) peek(ahead int) byte {
	if p.at+ahead < len(p.text) {
		return p.text[p.at+ahead]
	}
	return '\n'
}

func isBlank(c byte) bool { return c == ' ' || c == '\n' }

func (p *plainParser) atSeparator() bool {
	return p.at == p.start && strings.HasPrefix(p.text[p.at:], "---\n")
}

func (p *plainParser) atItem() bool { return p.peek(0) == '-' && isBlank(p.peek(1)) }

func (p *plainParser) column() int { return p.at - p.start }

// skip passes blanks and comments.
func (p *plainParser) skip() {
	for ; p.at < len(p.text); p.at++ {
		switch c := p.text[p.at]; {
		case c == '\n':
			p.line, p.start = p.line+1, p.at+1
		case c == '#' && (p.at == 0 || isBlank(p.text[p.at-1])):
			for p.peek(1) != '\n' {
				p.at++
			}
		case c != ' ':
			return
		}
	}
}

// next moves to what follows on a later line, and reports whether that stands in a column. Nothing may stand further in.
func (p *plainParser) next(column int) bool {
	if p.skip(); p.at == len(p.text) || p.atSeparator() {
		return false
	}
	p.declineIf(p.column() > column || strings.TrimLeft(p.text[p.start:p.at], " ") != "")
	return p.column() == column && !p.declined
}

func (p *plainParser) node(kind yaml.Kind) *yaml.Node {
	if p.taken == len(p.nodes) {
		p.nodes = append(p.nodes, &yaml.Node{Tag: stringTag})
	}
	n := p.nodes[p.taken]
	p.taken, p.values = p.taken+1, p.values+1
	p.declineIf(p.values > workloadBounds.values)
	n.Kind, n.Line, n.Value, n.Content = kind, p.line, "", n.Content[:0]
	return n
}

// end gives a collection the items that have come since there were so many.
func (p *plainParser) end(n *yaml.Node, before int) *yaml.Node {
	n.Content, p.open = append(n.Content, p.open[before:]...), p.open[:before]
	return n
}

func (p *plainParser) add(n *yaml.Node) { p.open = append(p.open, n) }

// addItem adds one to a list at a depth, or shows it at once if that is a whole document, whose node is then the first.
func (p *plainParser) addItem(n *yaml.Node, depth int) {
	if depth > 0 {
		p.add(n)
		return
	}
	p.show(n, true)
	p.taken = 1
}

func (p *plainParser) show(n *yaml.Node, listed bool) {
	p.declined = p.declined || !p.visit(n, listed)
}

// block reads a collection, which may be one that goes by indentation.
func (p *plainParser) block(depth int) *yaml.Node {
	if c := p.peek(0); c == '{' || c == '[' || depth >= maxDepth {
		return p.flow(depth)
	}
	column, before := p.column(), len(p.open)
	if p.atItem() {
		n := p.node(yaml.SequenceNode)
		for more := true; more; more = p.next(column) && p.atItem() {
			line := p.line
			p.at++
			p.skip()
			p.declineIf(p.line != line)
			p.addItem(p.item(depth+1), depth)
		}
		return p.end(n, before)
	}
	n := p.node(yaml.MappingNode)
	for more := true; more; more = p.next(column) {
		line := p.line
		p.add(p.key())
		if p.skip(); p.line == line {
			p.add(p.flow(depth + 1))
		} else if p.declineIf(p.column() < column || p.column() == column && !p.atItem()); !p.declined {
			p.add(p.block(depth + 1))
		}
	}
	return p.end(n, before)
}

// item reads what follows a dash: a scalar, unless that turns out to be a key.
func (p *plainParser) item(depth int) *yaml.Node {
	if c, from := p.peek(0), p.at; c != '{' && c != '[' {
		if n := p.scalar(); p.peek(0) != ':' || p.declined {
			return n
		}
		p.at = from
	}
	return p.block(depth)
}

func (p *plainParser) key() *yaml.Node {
	const longest = 200
	quoted := p.peek(0) == '"'
	n := p.scalar()
	if p.declineIf(p.peek(0) != ':' || len(n.Value) > longest || !isBlank(p.peek(1)) && (!quoted || p.flows == 0)); !p.declined {
		p.at++
	}
	return n
}

// flow reads a scalar, or a collection in brackets or braces.
func (p *plainParser) flow(depth int) *yaml.Node {
	kind, closing := yaml.MappingNode, byte('}')
	switch p.peek(0) {
	case '[':
		kind, closing = yaml.SequenceNode, ']'
	case '{':
	default:
		return p.scalar()
	}
	n, before := p.node(kind), len(p.open)
	p.at, p.flows = p.at+1, p.flows+1
	p.declineIf(depth >= maxDepth)
	p.skip()
	for more := p.peek(0) != closing; more && !p.declined; {
		if kind == yaml.MappingNode {
			p.add(p.key())
			p.skip()
			p.add(p.flow(depth + 1))
		} else {
			p.addItem(p.flow(depth+1), depth)
		}
		if p.skip(); p.peek(0) != ',' {
			break
		}
		p.at++
		p.skip()
	}
	if p.declineIf(p.peek(0) != closing); !p.declined {
		p.at, p.flows = p.at+1, p.flows-1
	}
	return p.end(n, before)
}

func isAlphanumeric(c byte) bool { return c|0x20 >= 'a' && c|0x20 <= 'z' || c >= '0' && c <= '9' }

// scalar reads one word, or text in quotes.
func (p *plainParser) scalar() *yaml.Node {
	n, from := p.node(yaml.ScalarNode), p.at
	if quote := p.peek(0); quote == '"' || quote == '\'' {
		length := strings.IndexAny(p.text[from+1:], "\"'\\\n")
		if p.declineIf(length < 0 || p.peek(1+length) != quote); !p.declined {
			n.Value, p.at = p.text[from+1:from+1+length], from+length+2
		}
		return n
	}
	p.declineIf(!isAlphanumeric(p.peek(0)) && (p.peek(0) != '-' || !isAlphanumeric(p.peek(1))))
	for c := p.peek(0); isAlphanumeric(c) || c == '.' || c == '-' || c == '_' || c == '/' || c == '=' || c == '%'; c = p.peek(0) {
		p.at++
	}
	n.Value = p.text[from:p.at]
	p.declineIf(strings.EqualFold(n.Value, "null"))
	return n
}
