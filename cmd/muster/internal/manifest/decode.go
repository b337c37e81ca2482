package manifest

import (
	"cmp"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/muster/muster/api"
)

// decoder walks nodes into Go values. Its methods take the path of the value,
// such as "resources.mem", for their errors.
type decoder struct {
	file string
}

func (d decoder) at(n *yaml.Node) Position { return Position{d.file, n.Line} }

func (d decoder) value(n *yaml.Node, v reflect.Value, path string) error {
	n = resolve(n)
	switch kind := v.Kind(); {
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return d.value(n, v.Elem(), path)
	case kind == reflect.Slice:
		return d.list(n, v, path)
	case kind == reflect.Map:
		return d.mapping(n, v, path)
	case v.Type() == reflect.TypeFor[api.Schedule]():
		return d.schedule(n, v.Addr().Interface().(*api.Schedule), path)
	case kind == reflect.Struct && !isScalar(v.Type()):
		identity := fold
		if countsBeside(v.Type()) {
			identity = foldBuiltIn
		}
		entries, err := d.entries(n, path, identity)
		if err != nil {
			return err
		}
		return d.fields(entries, v, path)
	case n.Kind != yaml.ScalarNode:
		return d.mismatch(n, path, "a single value")
	case !strings.HasPrefix(n.Tag, "!!"):
		return d.tagged(n, path)
	}
	if err := setScalar(v, n.Value); err != nil {
		return d.at(n).Errorf("%s: %w", path, err)
	}
	return nil
}

// tagged refuses what the parser would drop silently, as the !spot of "require: !spot".
func (d decoder) tagged(n *yaml.Node, path string) error {
	return d.at(n).Errorf("%s: YAML takes %s for a tag: put the value in quotes", path, clip(n.Tag))
}

func (d decoder) mismatch(n *yaml.Node, path, want string) error {
	return d.at(n).Errorf("%s must be %s, not %s", cmp.Or(path, "an object"), want, describe(n))
}

func describe(n *yaml.Node) string {
	switch n.Kind {
	case yaml.SequenceNode:
		return "a list"
	case yaml.MappingNode:
		return "a mapping"
	}
	return clip(n.Value)
}

func (d decoder) fields(entries []entry, v reflect.Value, path string) error {
	for _, e := range entries {
		f, ok := findField(v.Type(), e.key.Value)
		if !ok {
			if err := d.other(e, v, path); err != nil {
				return err
			}
			continue
		}
		if isNull(e.value) {
			continue
		}
		into, inner := v.FieldByIndex(f.index), join(path, f.name)
		if err := d.value(e.value, into, inner); err != nil {
			return err
		}
		if into.IsZero() && zeroIsDefault(v, f.name, path) {
			return d.at(e.value).Errorf("%s is 0: ask for more, or leave it out for the default", inner)
		}
	}
	return nil
}

// other reads a key that is no field of v, which only a counted resource may be.
func (d decoder) other(e entry, v reflect.Value, path string) error {
	name, counted := e.key.Value, countedOf(v)
	if path == "" && fold(name) == "resize" {
		return d.at(e.key).Errorf("unknown field %s: it is a setting of queues, for all their jobs; `muster resize` changes one job", clip(name))
	}
	nearest := suggest(v.Type(), name)
	if counted != nil {
		meant := builtInNear(name)
		if meant == "" {
			return d.count(e, counted, path)
		}
		nearest = strconv.Quote(meant)
	}
	return d.at(e.key).Errorf("unknown field %s: the nearest known one is %s", clip(join(path, name)), nearest)
}

// zeroIsDefault reports whether the pool would take a 0 in a field of v for the default, which is more than nothing.
func zeroIsDefault(v reflect.Value, field, path string) bool {
	switch v.Addr().Interface().(type) {
	case *api.Resources:
		return (field == "cpus" || field == "mem") && path != "guarantee"
	case *api.Preference:
		return field == "weight"
	case *api.Defaults, *api.Booking:
		return true
	case *api.ResizePolicy:
		return field == "interval" || field == "window"
	case *api.PerUser:
		return field == "jobs"
	case *api.Queue:
		return field == "maxTime"
	case *api.Reservation:
		return field == "count" || field == "duration"
	case *api.Workflow:
		return field == "maxActive"
	case *api.Job, *api.Step, *api.Role:
		return field == "tasks" || field == "nodes" || field == "minTasks"
	}
	return false
}

func (d decoder) list(n *yaml.Node, v reflect.Value, path string) error {
	items := n.Content
	if n.Kind != yaml.SequenceNode {
		// One item needs no brackets, but there is no telling where a line of words splits.
		names := strings.HasSuffix(path, "users") || strings.HasSuffix(path, "queues") || strings.HasSuffix(path, "needs")
		if names && strings.ContainsAny(n.Value, ", ") {
			return d.mismatch(n, path, "a list of names, as in [a, b]")
		} else if !names && v.Type() == reflect.TypeFor[[]string]() {
			return d.mismatch(n, path, "a list of words, as in [python3, train.py]")
		}
		items = []*yaml.Node{n}
	}
	v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	for i, item := range items {
		if err := d.value(item, v.Index(i), fmt.Sprintf("%s[%d]", path, i)); err != nil {
			return err
		}
	}
	return nil
}

func (d decoder) mapping(n *yaml.Node, v reflect.Value, path string) error {
	if n.Kind != yaml.MappingNode {
		var err error
		if n, err = d.assignments(n, path); err != nil {
			return err
		}
	}
	entries, err := d.entries(n, path, func(key string) string { return key })
	if err != nil {
		return err
	}
	v.Set(reflect.MakeMapWithSize(v.Type(), len(entries)))
	for _, e := range entries {
		item := reflect.New(v.Type().Elem()).Elem()
		if err := d.value(e.value, item, join(path, e.key.Value)); err != nil {
			return err
		}
		v.SetMapIndex(reflect.ValueOf(e.key.Value), item)
	}
	return nil
}

// assignments makes a mapping of one KEY=VALUE or a list of them, as flags spell it.
func (d decoder) assignments(n *yaml.Node, path string) (*yaml.Node, error) {
	items := n.Content
	if n.Kind == yaml.ScalarNode {
		items = []*yaml.Node{n}
	}
	mapping := &yaml.Node{Kind: yaml.MappingNode}
	for _, item := range items {
		key, value, ok := strings.Cut(resolve(item).Value, "=")
		if !ok {
			return nil, d.mismatch(resolve(item), path, "a mapping, or a list of KEY=VALUE")
		}
		for _, text := range []string{key, value} {
			mapping.Content = append(mapping.Content, &yaml.Node{Kind: yaml.ScalarNode, Tag: stringTag, Value: text, Line: item.Line})
		}
	}
	return mapping, nil
}

// entry is one key of a mapping with its value, neither of them an alias.
type entry struct {
	key, value *yaml.Node
}

// entries lists a mapping's own keys and then those that it merges in. Two keys
// are the same if identity gives the same for them.
func (d decoder) entries(n *yaml.Node, path string, identity func(string) string) ([]entry, error) {
	if n.Kind != yaml.MappingNode {
		return nil, d.mismatch(n, path, "a mapping of keys to values")
	}
	entries := make([]entry, 0, len(n.Content)/2)
	var merged []*yaml.Node
	lines := map[string]int{}
	for i := 0; i+1 < len(n.Content); i += 2 {
		e := entry{resolve(n.Content[i]), resolve(n.Content[i+1])}
		id := identity(e.key.Value)
		switch first, seen := lines[id]; {
		case e.key.Kind != yaml.ScalarNode:
			return nil, d.mismatch(e.key, "a key", "a single value")
		case e.key.Tag == mergeTag && e.value.Kind == yaml.SequenceNode:
			merged = append(merged, e.value.Content...)
		case e.key.Tag == mergeTag:
			merged = append(merged, e.value)
		case seen && id == "kind" && path == "":
			return nil, d.at(e.key).Errorf("kind is given twice, first on line %d: put a line of --- between objects", first)
		case seen:
			return nil, d.at(e.key).Errorf("%s is given twice, first on line %d: remove one", clip(join(path, e.key.Value)), first)
		default:
			lines[id] = e.key.Line
			entries = append(entries, e)
		}
	}
	for _, source := range merged {
		more, err := d.entries(resolve(source), join(path, "<<"), identity)
		if err != nil {
			return nil, err
		}
		for _, e := range more {
			id := identity(e.key.Value)
			if _, seen := lines[id]; !seen {
				lines[id] = e.key.Line
				entries = append(entries, e)
			}
		}
	}
	return entries, nil
}

func join(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}

// clip quotes the start of a user's value, so that a huge one does not bury the message.
func clip(s string) string { return fmt.Sprintf("%.60q", s) }
