package state

import (
	"fmt"
	"time"

	"github.com/tidwall/btree"

	"github.com/muster/muster/api"
)

// A client gives up long before its receipt goes, by age, number or size.
const (
	receiptAge     = 10 * time.Minute
	maxReceipts    = 500_000
	maxAnswerBytes = 64 << 20
)

// A RequestKey is a digest of a request's id. The zero key is that of a request without one.
type RequestKey [2]uint64

// String is empty for the zero key.
func (k RequestKey) String() string {
	if k == (RequestKey{}) {
		return ""
	}
	return fmt.Sprintf("%016x%016x", k[0], k[1])
}

// Receipt is the answer to a request. It is logged in the same entry as the
// request's effect, so a client that lost the answer can ask any later leader again.
type Receipt struct {
	_      struct{} `cbor:",toarray"`
	Key    RequestKey
	Answer []byte
	// At is set when it is recorded.
	At Time
}

// receipts are numbered in the order in which they came. The numbers are not stored.
type receipts struct {
	inOrder     btree.Map[uint64, Receipt]
	numbers     *btree.BTreeG[receiptNumber]
	last        uint64
	answerBytes int
}

type receiptNumber struct {
	key    RequestKey
	number uint64
}

func newReceipts() receipts {
	less := func(a, b receiptNumber) bool {
		return a.key[0] < b.key[0] || a.key[0] == b.key[0] && a.key[1] < b.key[1]
	}
	// Keys may be far apart, and each then copies a node of its own after a clone: small nodes are cheaper.
	return receipts{numbers: btree.NewBTreeGOptions(less, btree.Options{Degree: 8, NoLocks: true})}
}

func (r *receipts) clone() receipts {
	return receipts{*r.inOrder.Copy(), r.numbers.Copy(), r.last, r.answerBytes}
}

func (r *receipts) add(receipt Receipt) {
	r.last++
	r.answerBytes += len(receipt.Answer)
	r.inOrder.Load(r.last, receipt)
	r.numbers.Set(receiptNumber{receipt.Key, r.last})
}

func (r *receipts) prune(now Time) {
	for {
		_, oldest, left := r.inOrder.Min()
		if !left || r.inOrder.Len() <= maxReceipts && r.answerBytes <= maxAnswerBytes && oldest.At.Add(receiptAge) > now {
			return
		}
		r.inOrder.PopMin()
		r.numbers.Delete(receiptNumber{key: oldest.Key})
		r.answerBytes -= len(oldest.Answer)
	}
}

// Answer returns what a request was answered, if it has been.
func (s *State) Answer(key RequestKey) ([]byte, bool) {
	found, known := s.receipts.numbers.Get(receiptNumber{key: key})
	if !known {
		return nil, false
	}
	r, _ := s.receipts.inOrder.Get(found.number)
	return r.Answer, true
}

func (c *Receipt) apply(s *State) error {
	if _, known := s.Answer(c.Key); known {
		return api.Conflict.Errorf("request %s has been answered already", c.Key)
	}
	s.receipts.add(Receipt{Key: c.Key, Answer: c.Answer, At: s.Now})
	s.receipts.prune(s.Now)
	return nil
}
