package state

import (
	"cmp"
	"iter"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
)

// DocumentKey names a document. A shared one has neither User nor UID.
type DocumentKey struct {
	User string `cbor:"1,keyasint,omitempty"`
	UID  uint32 `cbor:"2,keyasint,omitempty"`
	Name string `cbor:"3,keyasint"`
}

func (k DocumentKey) compare(o DocumentKey) int {
	return cmp.Or(cmp.Compare(k.User, o.User), cmp.Compare(k.UID, o.UID), cmp.Compare(k.Name, o.Name))
}

// Document is text that is kept and never read. As a command it adds one, or replaces that of its key.
type Document struct {
	DocumentKey
	Text string `cbor:"4,keyasint,omitempty"`
}

// Manifest is the document as users see it.
func (d Document) Manifest() *api.Document {
	return &api.Document{Kind: api.KindDocument, Name: d.Name, Shared: d.User == "", User: d.User, Text: d.Text}
}

// Document returns a document, if there is one.
func (s *State) Document(key DocumentKey) (Document, bool) {
	return s.documents.Get(Document{DocumentKey: key})
}

// Documents yields them by owner and name, from a key on. The shared ones come first.
func (s *State) Documents(from DocumentKey) iter.Seq[Document] {
	return func(yield func(Document) bool) { s.documents.Ascend(Document{DocumentKey: from}, yield) }
}

func (d *Document) apply(s *State) error {
	if len(d.Text) > limit.Document {
		return api.TooLarge.Errorf("document %q is larger than the limit, %s", d.Name, api.Size(limit.Document))
	}
	s.documents.Set(*d)
	return nil
}

// CheckDocuments refuses more than a user may store, or with "" more than may be shared. It goes by the name alone,
// since a worker vouches for no uid, and is no part of [Document], since a file of many would count them as often.
func (s *State) CheckDocuments(user string) error {
	whose, most, room := "the documents of "+user, limit.UserDocuments, api.Size(limit.UserDocumentText)
	if user == "" {
		whose, most, room = "the shared documents", limit.SharedDocuments, limit.SharedDocumentText
	}
	count, size := 0, api.Size(0)
	for d := range s.Documents(DocumentKey{User: user}) {
		if d.User != user {
			break
		}
		count, size = count+1, size+api.Size(len(d.Text))
	}
	if count > most || size > room {
		return api.TooLarge.Errorf("%s would number %d and hold %s; the limits are %d and %s, so delete some: `muster get documents` lists them",
			whose, count, size.Rounded(), most, room)
	}
	return nil
}

// DeleteDocument removes a document.
type DeleteDocument struct {
	DocumentKey
}

func (c *DeleteDocument) apply(s *State) error {
	if _, found := s.documents.Delete(Document{DocumentKey: c.DocumentKey}); !found {
		return api.NotFound.Errorf("document %q does not exist: `muster get documents` lists them", c.Name)
	}
	return nil
}
