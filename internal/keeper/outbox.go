package keeper

import (
	"sync"

	"github.com/muster/muster/internal/wire"
)

// An outbox sends messages in order, and never makes the sender wait for the peer.
type outbox[M any] struct {
	conn *wire.Conn

	mu      sync.Mutex
	queue   []M
	sending bool
}

func (o *outbox[M]) put(message M) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.queue = append(o.queue, message)
	if !o.sending {
		o.sending = true
		go o.send()
	}
}

func (o *outbox[M]) send() {
	for {
		o.mu.Lock()
		batch := o.queue
		o.queue, o.sending = nil, len(batch) > 0
		o.mu.Unlock()
		if len(batch) == 0 {
			return
		}
		for _, message := range batch {
			if wire.Send(o.conn, message) != nil {
				o.conn.Close() // Whoever receives on it notices.
				break
			}
		}
	}
}
