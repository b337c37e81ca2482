package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
)

var errNotJSON = errors.New("not JSON")

// jsonParser turns JSON into the nodes that YAML would give.
type jsonParser struct {
	*json.Decoder
	text    string
	at      Position
	counted int64 // the offset up to which at has counted lines
	values  int
	most    bounds
}

func parseJSON(file, text string, most bounds) ([]*yaml.Node, error) {
	p := jsonParser{Decoder: json.NewDecoder(strings.NewReader(text)), text: text, most: most, at: Position{file, 1}}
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
	if p.values++; p.values > p.most.values {
		return nil, p.most.tooMany(p.at)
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
	if depth == maxDepth {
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
