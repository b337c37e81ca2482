package state

import (
	"time"

	"github.com/muster/muster/api"
)

// A client gives up long before its receipt goes, by age or by number.
const (
	receiptAge  = 10 * time.Minute
	maxReceipts = 500_000
)

// Receipt is the answer to a request. It is logged in the same entry as the
// request's effect, so a client that lost the answer can ask any later leader again.
type Receipt struct {
	Key    string `cbor:"1,keyasint"`
	Answer []byte `cbor:"2,keyasint,omitempty"`
	At     Time   `cbor:"3,keyasint,omitempty"`
}

// Answer returns what a request was answered, if it has been.
func (s *State) Answer(key string) ([]byte, bool) {
	r, known := s.receiptKeys.Get(key)
	return r.Answer, known
}

func (c *Receipt) apply(s *State) error {
	if _, known := s.Answer(c.Key); known {
		return api.Conflict.Errorf("request %q has been answered already", c.Key)
	}
	s.addReceipt(Receipt{c.Key, c.Answer, s.Now})
	for {
		oldest, _ := s.receipts.Min()
		if s.receipts.Len() <= maxReceipts && oldest.At.Add(receiptAge) > s.Now {
			return nil
		}
		s.receipts.Delete(oldest)
		s.receiptKeys.Delete(oldest.Key)
	}
}

func (s *State) addReceipt(r Receipt) {
	s.receipts.Set(r)
	s.receiptKeys.Set(r.Key, r)
}
