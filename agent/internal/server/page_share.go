package server

import (
	"bytes"
	"compress/gzip"
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/muster/muster/agent/internal/leader"
	"github.com/muster/muster/api"
)

// pages is what the leader has lately told open pages. So its work grows with what is looked at, and not with how many look.
type pages struct {
	answers memo[question, *recording]
	indexes memo[*leader.Leader, *jobIndex]
	whys    memo[waiter, api.Why]
	uses    memo[string, liveUse]
}

// A memo keeps values for a moment. It sets no timer while it is empty.
type memo[K comparable, V any] struct {
	mu     sync.Mutex
	values map[K]func() V
}

// mostKept bounds a memo, since whoever has a link can think of any number of questions.
const mostKept = 1024

// get makes a value once, however many ask while that takes and for so long after. A memo that is full keeps no new one.
func (m *memo[K, V]) get(key K, keep time.Duration, create func() V) V {
	m.mu.Lock()
	value := m.values[key]
	if value == nil && len(m.values) >= mostKept {
		value = create
	} else if value == nil {
		if m.values == nil {
			m.values = map[K]func() V{}
		}
		value = sync.OnceValue(func() V {
			defer time.AfterFunc(keep, func() { m.drop(key) })
			return create()
		})
		m.values[key] = value
	}
	m.mu.Unlock()
	return value()
}

func (m *memo[K, V]) peek(key K) (found V, known bool) {
	m.mu.Lock()
	value := m.values[key]
	m.mu.Unlock()
	if value == nil {
		return found, false
	}
	return value(), true
}

func (m *memo[K, V]) drop(key K) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.values, key)
}

type question struct {
	leader *leader.Leader
	target string
	zipped bool
}

// shared lets one answer serve all who ask the same. The handler is called for nobody in
// particular, so that it can show nobody's secrets, and goes on if the first who asked leaves.
func (p *pages) shared(keep time.Duration, handle func(*call) error) func(*call) error {
	return func(c *call) error {
		asked := question{c.leader, c.r.URL.RequestURI(), strings.Contains(c.r.Header.Get("Accept-Encoding"), "gzip")}
		answer := p.answers.get(asked, keep, func() *recording {
			answer, nobody := newRecording(), origin{caller{Unlisted: true}, c.node, c.leader}
			if err := handle(&call{origin: nobody, ctx: c.leader.Pool.Context(), w: answer, r: c.r, query: c.query}); err != nil {
				writeError(answer, err)
			}
			if asked.zipped {
				answer.zip()
			}
			return answer
		})
		maps.Copy(c.w.Header(), answer.header.Clone())
		c.w.WriteHeader(answer.status)
		_, _ = c.w.Write(answer.body.Bytes()) // a caller who has left needs no answer
		return nil
	}
}

// A recording is an answer that is kept in memory.
type recording struct {
	status int
	header http.Header
	body   *bytes.Buffer
}

func newRecording() *recording { return &recording{http.StatusOK, http.Header{}, new(bytes.Buffer)} }

func (r *recording) Header() http.Header            { return r.header }
func (r *recording) WriteHeader(status int)         { r.status = status }
func (r *recording) Write(data []byte) (int, error) { return r.body.Write(data) }

func (r *recording) zip() {
	const worthIt = 16 << 10
	if r.body.Len() < worthIt {
		return
	}
	plain := r.body
	r.body = new(bytes.Buffer)
	zipper, _ := gzip.NewWriterLevel(r.body, gzip.BestSpeed) // the level is valid, and a buffer takes everything
	_, _ = plain.WriteTo(zipper)
	_ = zipper.Close()
	r.header.Del("Content-Length")
	r.header.Set("Content-Encoding", "gzip")
}
