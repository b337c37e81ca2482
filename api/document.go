package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/muster/muster/internal/limit"
)

// Document is text that the pool keeps for tools, and does not read. Each user has names of their own, and sees no other's.
type Document struct {
	Kind string `json:"kind"`
	// Name is a path, such as jobtemplate/train.
	Name string `json:"name"`
	// Shared documents belong to nobody. Admins store them, and everybody reads them.
	Shared bool `json:"shared,omitempty"`
	// User is whose it is: the caller's, unless an admin names another.
	User string `json:"user,omitempty"`
	Text string `json:"text"`
}

func (*Document) kind() string { return KindDocument }

func checkDocumentName(name string) error {
	const longest = 400
	if len(name) > longest || !queueName().MatchString(name) {
		return fmt.Errorf("document name %s must be a path such as jobtemplate/train: up to %d letters, digits, . _ and -, with / between its parts", quote(name), longest)
	}
	return nil
}

// Validate checks what can be checked without a pool.
func (d *Document) Validate() error {
	if d.Shared && d.User != "" {
		return errors.New("a shared document belongs to nobody, so it has no user")
	}
	return cmp.Or(checkKind(d.Kind, KindDocument), checkDocumentName(d.Name), checkLine("user", d.User), checkText("the document's text", d.Text, limit.Document))
}

// DocumentQuery chooses among the shared documents and one user's.
type DocumentQuery struct {
	// Prefix is what their names start with.
	Prefix string
	// User is the caller, unless an admin names another.
	User string
	// All, for admins, adds those of every user. Brief leaves Text out.
	All, Brief bool
}

// Documents lists documents: the shared ones by name, and then likewise each user's.
func (c *Client) Documents(ctx context.Context, q DocumentQuery) ([]Document, error) {
	query := url.Values{}
	setText(query, "prefix", q.Prefix)
	setText(query, "user", q.User)
	setFlag(query, "all", q.All)
	setFlag(query, "brief", q.Brief)
	return call[[]Document](ctx, c, get("/documents", query))
}

// DeleteDocument removes the document that has the Name, User and Shared of d.
func (c *Client) DeleteDocument(ctx context.Context, d Document) error {
	if err := checkDocumentName(d.Name); err != nil {
		return Invalid.Errorf("%v", err)
	}
	query := url.Values{}
	setText(query, "user", d.User)
	setFlag(query, "shared", d.Shared)
	_, err := change[struct{}](ctx, c, http.MethodDelete, "/documents/"+d.Name, query, struct{}{})
	return err
}
