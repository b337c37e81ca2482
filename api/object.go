package api

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
)

// Object is something that can be applied to a pool: a [*Job], [*Service], [*Workflow], [*Queue], [*Reservation], [*Balancer], [*Document], [*Node] or [*Policy].
type Object interface {
	// Validate checks what can be checked without a pool.
	Validate() error
	kind() string
}

// The kinds of object, as the kind field of a manifest spells them.
const (
	KindBalancer    = "Balancer"
	KindDocument    = "Document"
	KindService     = "Service"
	KindJob         = "Job"
	KindNode        = "Node"
	KindPolicy      = "Policy"
	KindQueue       = "Queue"
	KindReservation = "Reservation"
	KindWorkflow    = "Workflow"
)

// NewObject returns an empty object of a kind, whose letter case does not matter.
func NewObject(kind string) (Object, error) {
	for _, o := range []Object{
		&Job{Kind: KindJob}, &Queue{Kind: KindQueue}, &Reservation{Kind: KindReservation}, &Node{Kind: KindNode}, &Policy{Kind: KindPolicy},
		&Service{Job: Job{Kind: KindService}}, &Balancer{Kind: KindBalancer}, &Workflow{Kind: KindWorkflow}, &Document{Kind: KindDocument},
	} {
		if strings.EqualFold(kind, o.kind()) {
			return o, nil
		}
	}
	return nil, fmt.Errorf("kind %s is not known: use %s, %s, %s, %s, %s, %s, %s, %s or %s",
		quote(kind), KindJob, KindService, KindWorkflow, KindQueue, KindReservation, KindBalancer, KindDocument, KindNode, KindPolicy)
}

// AnyObject carries an object of any kind in JSON, where its kind field tells which.
type AnyObject struct {
	Object
}

// MarshalJSON writes the object itself.
func (a AnyObject) MarshalJSON() ([]byte, error) { return json.Marshal(a.Object) }

// UnmarshalJSON refuses an unknown kind or field.
func (a *AnyObject) UnmarshalJSON(data []byte) (err error) {
	var head struct {
		Kind string `json:"kind"`
	}
	if err := json.Unmarshal(data, &head); err != nil {
		return err
	}
	if a.Object, err = NewObject(head.Kind); err != nil {
		return err
	}
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.DisallowUnknownFields()
	return dec.Decode(a.Object)
}
