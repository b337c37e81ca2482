package server

import (
	"bufio"
	"net/http"
)

func sendBackup(c *call) error {
	if err := c.query.finish(); err != nil {
		return err
	}
	if err := c.noteFirst("backup", "pool", "", ""); err != nil {
		return err
	}
	c.w.Header().Set("Content-Type", "application/octet-stream")
	body := &begunWriter{w: c.w}
	out := bufio.NewWriterSize(body, 64<<10)
	err := c.leader.Pool.Backup(out)
	if err == nil {
		err = out.Flush()
	}
	if err != nil && body.begun {
		panic(http.ErrAbortHandler) // net/http's way to cut an answer, so that it cannot pass for a whole one
	}
	return poolError(err)
}

type begunWriter struct {
	w     http.ResponseWriter
	begun bool
}

func (b *begunWriter) Write(p []byte) (int, error) {
	b.begun = true
	return b.w.Write(p)
}
