// Package manifest reads and writes the files in which users describe objects:
// YAML 1.2 or JSON, many documents to a file.
//
// Values are read by the type that is wanted, not by their look, so an unquoted
// no, 1:30 or 010 stays the text that was written wherever text belongs.
package manifest

import (
	"fmt"
	"io"
	"reflect"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
)

// Position is a place in a file.
type Position struct {
	File string
	// Line counts from 1, and is 0 for the file as a whole.
	Line int
}

func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return p.File + ":" + strconv.Itoa(p.Line)
}

// Errorf makes an error that starts with the position.
func (p Position) Errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", p, fmt.Errorf(format, args...))
}

// Document is one object of a manifest. It has not been validated, since the
// caller may still fill in fields.
type Document struct {
	Position
	// Object has neither id nor status.
	Object api.Object
	// ID is the id that a printed job carried, or 0.
	ID api.JobID
	// Foreign stands in for Object where the document is of Kubernetes or Volcano.
	Foreign *Value
}

// Read reads the objects of a manifest, in order. Errors call it file.
func Read(file string, r io.Reader) ([]Document, error) {
	roots, err := parse(file, r)
	if err != nil {
		return nil, err
	}
	d := decoder{file}
	var docs []Document
	err = d.objects(roots, false, func(n *yaml.Node, entries []entry) error {
		if len(docs) == limit.Objects {
			return d.at(n).Errorf("there are more than %d objects: split the file", limit.Objects)
		}
		doc, err := d.document(n, entries)
		docs = append(docs, doc)
		return err
	})
	if err != nil {
		return nil, err
	}
	return docs, nil
}

// ReadSettings reads a file of at most one document into the struct that
// settings points to, by its json tags.
func ReadSettings(file string, r io.Reader, settings any) error {
	roots, err := parse(file, r)
	if err != nil || len(roots) == 0 {
		return err
	}
	d := decoder{file}
	if len(roots) > 1 {
		return d.at(roots[1]).Errorf("a second document starts here; put all settings in one")
	}
	return d.value(roots[0], reflect.ValueOf(settings).Elem(), "")
}

func (d decoder) document(n *yaml.Node, entries []entry) (doc Document, err error) {
	if doc.Position = d.at(n); isForeign(entries) {
		doc.Foreign, err = d.foreign(n, "")
		return doc, err
	}
	var fields []entry
	for _, e := range entries {
		switch fold(e.key.Value) {
		case "kind":
			if doc.Object, err = api.NewObject(strings.TrimSpace(e.value.Value)); err != nil {
				return doc, d.at(e.value).Errorf("%w", err)
			}
		case "status":
		default:
			fields = append(fields, e)
		}
	}
	if doc.Object == nil {
		return doc, doc.Errorf("the object has no kind: add kind: %s, %s, %s, %s, %s, %s, %s or %s",
			api.KindJob, api.KindService, api.KindWorkflow, api.KindQueue, api.KindReservation, api.KindBalancer, api.KindNode, api.KindPolicy)
	}
	if err := d.fields(fields, reflect.ValueOf(doc.Object).Elem(), ""); err != nil {
		return doc, err
	}
	switch o := doc.Object.(type) {
	case *api.Job:
		doc.ID, o.ID = o.ID, 0
		o.Script = unixLines(o.Script)
	case *api.Service:
		o.Script = unixLines(o.Script)
	case *api.Workflow:
		for i := range o.Steps {
			o.Steps[i].Script = unixLines(o.Steps[i].Script)
		}
	}
	return doc, nil
}
