// Package image keeps a node's OCI images, unpacked and within a limit of size.
//
// It never opens a user's path or reaches a registry: [imagefetch] does, as that
// user. What comes from there is checked against its digests and stored by content.
package image

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"k8s.io/utils/lru"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/imagefetch"
)

const (
	// patience is how long a registry or a file may be silent.
	patience = time.Minute
	// pullsPerUser bounds the processes and decompressors, and lets no user hold up another.
	pullsPerUser = 4
	// maxJobs is for how many jobs the cache remembers what their references stood for.
	maxJobs = 16384
)

// Settings are the admin's.
type Settings struct {
	// Limit is a fifth of the disk if it is 0.
	Limit api.Size
	// PlainHTTP lists the registries, beside loopback, that may be reached without TLS.
	PlainHTTP []string
}

// A Request is a task's for its image.
type Request struct {
	Ref  api.ImageRef
	User imagefetch.User
	// Job and Task are any texts that tell them from all others.
	Job, Task string
}

// An Image is ready to run.
type Image struct {
	ID string
	// Root is its folder, which all tasks share and none may write to.
	Root string
	imagefetch.Program
}

// A Cache gets images for tasks.
type Cache struct {
	store     *store
	plainHTTP []string
	patience  time.Duration
	log       *slog.Logger
	work      sync.WaitGroup

	mu sync.Mutex
	// chosen has the id for each [choice].
	chosen  *lru.Cache
	flights map[wish]*flight
	// waiting has, for each task, the flight that it waits for.
	waiting map[string]*flight
	// turns has a channel for each image that a pull works on, to be closed after that.
	turns map[string]chan struct{}
	gates map[uint32]chan struct{}
	// clock counts requests.
	clock uint64
}

// Open reads a cache's folder. The caller then tells it with [Cache.Hold] which images are in use, and calls [Cache.Tidy].
func Open(dir string, settings Settings, log *slog.Logger) (*Cache, error) {
	s, err := openStore(dir, int64(settings.Limit), log)
	if err == nil && s.limit == 0 {
		s.limit, err = defaultLimit(dir)
	}
	if err != nil {
		return nil, fmt.Errorf("prepare the image cache: %w", err)
	}
	return &Cache{
		store: s, plainHTTP: settings.PlainHTTP, patience: patience, log: log, chosen: lru.New(maxJobs),
		flights: map[wish]*flight{}, waiting: map[string]*flight{}, turns: map[string]chan struct{}{}, gates: map[uint32]chan struct{}{},
	}, nil
}

// Tidy deletes what a crash has left, and what is beyond a limit that has been lowered.
func (c *Cache) Tidy(ctx context.Context) {
	s := c.store
	for _, dir := range s.leftovers {
		if ctx.Err() == nil {
			(&part{store: s, dir: dir}).discard()
		}
	}
	for ctx.Err() == nil && s.isOver() {
		if !s.evict("") {
			return
		}
	}
}

// Wait returns once the pulls have ended, as each does when no task waits for it.
func (c *Cache) Wait() { c.work.Wait() }

// Hold keeps the image of a task that an earlier agent has started.
func (c *Cache) Hold(task, id string) { c.store.hold(task, id) }

// Release follows the end of a task, whether or not it has an image.
func (c *Cache) Release(task string) { c.store.release(task) }

// Progress says what a task waits for in [Cache.Get], or is empty.
func (c *Cache) Progress(task string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	f := c.waiting[task]
	if f == nil {
		return ""
	}
	done, total := api.Size(f.pull.done.Load()), api.Size(f.pull.total.Load())
	if total == 0 {
		return fmt.Sprintf("looks up image %s", f.pull.order.Ref)
	}
	return fmt.Sprintf("pulls image %s: %d%% of %s", f.pull.order.Ref, int(100*float64(min(max(done, 0), total))/float64(total)), total.Rounded())
}

// Get waits for an image, which stays until [Cache.Release]. All tasks of a job get the same one.
func (c *Cache) Get(ctx context.Context, req Request) (Image, error) {
	w := wish{req.Ref, fmt.Sprint(req.User)}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clock++
	for asked := c.clock; ctx.Err() == nil; {
		if id, ok := c.chosen.Get(choice{w, req.Job}); ok {
			if image, found := c.hold(req.Task, id.(string)); found {
				return image, nil
			}
		}
		f := c.flights[w]
		if f == nil {
			f = c.takeOff(w, req)
		}
		// An earlier lookup for another job may have missed a push that this job is meant to see.
		joins := len(f.jobs) == 0 || len(f.tasks) > 0 && (f.began >= asked || f.jobs[req.Job])
		if joins {
			f.tasks[req.Task], f.jobs[req.Job] = true, true
		}
		c.waiting[req.Task] = f
		c.mu.Unlock()
		select {
		case <-f.done:
		case <-ctx.Done():
		}
		c.mu.Lock()
		delete(c.waiting, req.Task)
		if delete(f.tasks, req.Task); len(f.tasks) == 0 {
			f.cancel()
		}
		if joins && ctx.Err() == nil {
			return f.image, f.err
		}
	}
	return Image{}, ctx.Err()
}

func (c *Cache) hold(holder, id string) (Image, bool) {
	program, found := c.store.hold(holder, id)
	return Image{id, c.store.content(id), program}, found
}
