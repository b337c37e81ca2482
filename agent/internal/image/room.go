package image

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
)

const (
	// maxKept bounds the entries, whose records are in memory.
	maxKept = 2048
	// The pool's log and the tasks' output share the disk, so this much of it stays free, or a tenth of a small one.
	spareBytes  = uint64(api.GiB)
	spareInodes = 100_000

	raiseLimit = "raise the agent's --image-cache (imageCache in its file)"
)

// defaultLimit is a fifth of the disk.
func defaultLimit(dir string) (int64, error) {
	var disk unix.Statfs_t
	err := unix.Statfs(dir, &disk)
	return max(int64(min(float64(disk.Blocks)*float64(disk.Frsize)/5, limit.Count)), int64(api.MiB)), err
}

// A part is an entry in the making, and the room that it has booked.
type part struct {
	store *store
	dir   string
	size  int64
}

func (s *store) partName() string { return filepath.Join(s.dir, partPrefix+rand.Text()) }

func (s *store) begin() (*part, error) {
	p := &part{store: s, dir: s.partName()}
	return p, cmp.Or(s.makeDir(), os.Mkdir(p.dir, 0o700))
}

func (p *part) content() string { return filepath.Join(p.dir, contentName) }

func (s *store) tooLarge() error {
	return fmt.Errorf("it takes more than the %s that this node has for images: %s", api.Size(s.limit).Rounded(), raiseLimit)
}

// book gets room for bytes that are about to be written, by evicting if it must.
func (p *part) book(bytes int64) error {
	if bytes > p.store.limit-p.size {
		return p.store.tooLarge()
	}
	err := p.store.take(bytes)
	if err == nil {
		p.size += bytes
	}
	return err
}

func (s *store) take(bytes int64) error {
	for {
		full := s.checkDisk(bytes)
		s.mu.Lock()
		if full == nil && (s.taken+bytes > s.limit || len(s.entries) > maxKept) {
			full = fmt.Errorf("the images in use leave it no room in the %s that this node has for them: try again later, or %s", api.Size(s.limit).Rounded(), raiseLimit)
		}
		if full == nil {
			s.taken += bytes
		}
		s.mu.Unlock()
		if full == nil || !s.evict("") {
			return full
		}
	}
}

func (s *store) isOver() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.taken > s.limit
}

func (s *store) checkDisk(bytes int64) error {
	var disk unix.Statfs_t
	if err := unix.Statfs(s.dir, &disk); err != nil {
		return err
	}
	unit := uint64(disk.Frsize)
	if disk.Blocks > 0 && disk.Bavail*unit < uint64(bytes)+min(spareBytes, disk.Blocks*unit/10) || disk.Ffree < min(spareInodes, disk.Files/10) {
		return errors.New("the disk of this node's data directory is too full for it: free some space or inodes")
	}
	return nil
}

// evict deletes an entry that nobody holds, and reports whether there was one. With "" that is the least recently used.
func (s *store) evict(only string) bool {
	s.mu.Lock()
	held := map[string]bool{}
	for _, id := range s.holds {
		held[id] = true
	}
	var oldest string
	for id, e := range s.entries {
		if !held[id] && cmp.Or(only, id) == id && (oldest == "" || e.used.Before(s.entries[oldest].used)) {
			oldest = id
		}
	}
	if oldest == "" {
		s.mu.Unlock()
		return false
	}
	gone := &part{s, s.partName(), s.entries[oldest].Size}
	err := os.Rename(filepath.Join(s.dir, oldest), gone.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		s.mu.Unlock()
		s.log.Warn("cannot evict from the image cache", "error", err)
		return false
	}
	delete(s.entries, oldest)
	s.taken, gone.size = s.taken-gone.size, 0
	s.mu.Unlock()
	// After a crash the name must not be back, over half of the files.
	if onDir(s.dir, unix.Fsync) == nil {
		gone.discard()
	}
	return true
}

// discard does nothing to a part that has been committed.
func (p *part) discard() {
	if err := os.RemoveAll(p.dir); err != nil {
		p.store.log.Warn("cannot delete from the image cache", "error", err)
	}
	p.store.mu.Lock()
	defer p.store.mu.Unlock()
	p.store.taken, p.size = p.store.taken-p.size, 0
}

// commit makes a part an entry, whose content the caller has synced. If that is there already, it only gains the readers.
func (p *part) commit(id string, r record) error {
	s := p.store
	r.Version, r.Size = recordVersion, measure(p.dir)
	if err := r.save(p.dir); err != nil {
		return err
	}
	s.mu.Lock()
	if s.use(id) != nil {
		s.mu.Unlock()
		s.admit(id, r)
		return nil
	}
	defer s.mu.Unlock()
	if err := os.Rename(p.dir, filepath.Join(s.dir, id)); err != nil {
		return err
	}
	s.entries[id] = &entry{r, time.Now()}
	s.taken, p.size = s.taken+r.Size-p.size, 0
	return nil
}

func onDir(path string, call func(fd int) error) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	return call(int(dir.Fd()))
}

// measure is the disk that a folder takes. It goes by descriptors, since a path in an image may be too long from here.
func measure(dir string) int64 {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return 0
	}
	defer root.Close()
	return measureIn(root)
}

func measureIn(dir *os.Root) (bytes int64) {
	list, _ := fs.ReadDir(dir.FS(), ".") // What cannot be read does not count.
	for _, entry := range list {
		info, err := dir.Lstat(entry.Name())
		if err != nil {
			continue
		}
		stat := info.Sys().(*syscall.Stat_t)
		if size := max(stat.Blocks*512, block); !info.IsDir() {
			bytes += size / int64(max(stat.Nlink, 1))
		} else if below, err := dir.OpenRoot(entry.Name()); err == nil {
			bytes += size + measureIn(below)
			below.Close()
		}
	}
	return bytes
}
