package keeper

import (
	"sync"
	"time"
)

// patience is how long an attached process waits for a reader who is away. It outlasts
// the ten minutes for which a client rides out an outage: one that came back to find the
// input closed would pass off a result on half of it as whole. Tests shorten it.
var patience = 11 * time.Minute

// readers counts the attached readers of a process, and acts when there has been none for a while.
type readers struct {
	mu     sync.Mutex
	count  int
	action func()
	timer  *time.Timer
}

// whenAway sets what to do, or nil for nothing, and starts the wait afresh.
func (r *readers) whenAway(action func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.action = action
	r.restart()
}

func (r *readers) add(n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.count += n
	r.restart()
}

func (r *readers) restart() {
	if r.timer != nil {
		r.timer.Stop()
	}
	if r.count == 0 && r.action != nil {
		r.timer = time.AfterFunc(patience, r.action)
	}
}
