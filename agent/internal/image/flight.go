package image

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/imagefetch"
)

// A wish is what the tasks that can share a pull have in common.
type wish struct {
	ref  api.ImageRef
	user string
}

type choice struct {
	wish
	job string
}

// A flight is a pull, and the tasks that get its result.
type flight struct {
	pull   *pull
	began  uint64
	cancel context.CancelFunc
	tasks  map[string]bool
	jobs   map[string]bool
	// done is closed after image or err has been set.
	done  chan struct{}
	image Image
	err   error
}

// takeOff needs c.mu.
func (c *Cache) takeOff(w wish, req Request) *flight {
	ctx, cancel := context.WithCancel(context.Background())
	p := &pull{Cache: c, ctx: ctx, order: imagefetch.Order{Ref: req.Ref, User: req.User, PlainHTTP: c.plainHTTP}, holder: rand.Text()}
	f := &flight{pull: p, began: c.clock, cancel: cancel, tasks: map[string]bool{}, jobs: map[string]bool{}, done: make(chan struct{})}
	if c.gates[req.User.UID] == nil {
		c.gates[req.User.UID] = make(chan struct{}, pullsPerUser)
	}
	gate := c.gates[req.User.UID]
	c.flights[w] = f
	c.work.Go(func() {
		defer c.store.release(p.holder)
		select {
		case gate <- struct{}{}:
			id, err := p.run()
			<-gate
			c.land(w, f, id, err)
		case <-ctx.Done():
			c.land(w, f, "", ctx.Err())
		}
	})
	return f
}

func (c *Cache) land(w wish, f *flight, id string, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer close(f.done)
	delete(c.flights, w)
	if err != nil {
		f.err = fmt.Errorf("cannot get image %s: %w", w.ref, err)
		return
	}
	for task := range f.tasks {
		f.image, _ = c.hold(task, id) // The pull still holds it.
	}
	for job := range f.jobs {
		c.chosen.Add(choice{w, job}, id)
	}
}

// takeTurn waits for another pull of the same image, but not for ever: that may be another user's, from a slow place.
func (c *Cache) takeTurn(ctx context.Context, id string) (leave func(), err error) {
	for enough := time.After(10 * c.patience); ; {
		c.mu.Lock()
		turn := c.turns[id]
		if turn == nil {
			turn = make(chan struct{})
			c.turns[id] = turn
			c.mu.Unlock()
			return func() {
				c.mu.Lock()
				defer c.mu.Unlock()
				delete(c.turns, id)
				close(turn)
			}, nil
		}
		c.mu.Unlock()
		select {
		case <-turn:
		case <-enough:
			return func() {}, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
