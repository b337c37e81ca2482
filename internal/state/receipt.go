package state

import (
	"time"

	"github.com/muster/muster/api"
)

// A client gives up long before its receipt goes, by age, number or size.
const (
	receiptAge     = 10 * time.Minute
	maxReceipts    = 500_000
	maxAnswerBytes = 64 << 20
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
		oldest, left := s.receipts.Min()
		if !left || s.receipts.Len() <= maxReceipts && s.answerBytes <= maxAnswerBytes && oldest.At.Add(receiptAge) > s.Now {
			return nil
		}
		s.receipts.Delete(oldest)
		s.receiptKeys.Delete(oldest.Key)
		s.answerBytes -= len(oldest.Answer)
	}
}

func (s *State) addReceipt(r Receipt) {
	s.answerBytes += len(r.Answer)
	s.receipts.Set(r)
	s.receiptKeys.Set(r.Key, r)
}
