package manifest

import (
	"reflect"
	"slices"

	"github.com/agnivade/levenshtein"

	"github.com/muster/muster/api"
)

// countsBeside reports whether the names of counted resources stand among a struct's fields.
func countsBeside(t reflect.Type) bool {
	return t == reflect.TypeFor[api.Resources]() || t == reflect.TypeFor[api.Amounts]()
}

// countedOf is where such a struct keeps them. It is nil for any other.
func countedOf(v reflect.Value) *api.Counted {
	if !countsBeside(v.Type()) {
		return nil
	}
	return v.FieldByName("Counted").Addr().Interface().(*api.Counted)
}

// foldBuiltIn leaves the names of counted resources alone, since the pool tells ip-a from ip_a.
func foldBuiltIn(key string) string {
	if f, ok := findField(reflect.TypeFor[api.Resources](), key); ok {
		return f.folded
	}
	return key
}

// otherWords are what other schedulers call the resources that are built in.
var otherWords = map[string]string{
	"core": "cpus", "cores": "cpus", "vcpu": "cpus", "vcpus": "cpus", "ncpus": "cpus", "ngpus": "gpus",
	"memory": "mem", "ram": "mem", "ephemeralstorage": "scratch",
}

// builtInNear is the resource that a name can only be a slip for, or "". The first letter must be right, or nobody could count tpus.
func builtInNear(name string) string {
	const longest = 20
	if name = fold(name); name == "" || len(name) > longest {
		return ""
	}
	letters := func(s string) []byte { return slices.Sorted(slices.Values([]byte(s))) }
	for _, f := range fieldsOf(reflect.TypeFor[api.Resources]()) {
		slips := 1 + len(f.name)/6
		if name[0] == f.name[0] && (levenshtein.ComputeDistance(name, f.name) <= slips || slices.Equal(letters(name), letters(f.name))) {
			return f.name
		}
	}
	return otherWords[name]
}

func (d decoder) count(e entry, into *api.Counted, path string) error {
	name := e.key.Value
	var n int64
	if err := d.value(e.value, reflect.ValueOf(&n).Elem(), join(path, name)); err != nil {
		return d.at(e.key).Errorf("%s is none of cpus, mem, gpus and scratch, so it is a counted resource, and takes a whole number, not %s",
			clip(join(path, name)), describe(e.value))
	}
	if err := (api.Counted{name: n}).Validate(); err != nil {
		return d.at(e.key).Errorf("%s: %w", path, err)
	}
	if *into == nil {
		*into = api.Counted{}
	}
	(*into)[name] = n
	return nil
}
