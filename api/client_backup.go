package api

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
)

// Backup writes a copy of the pool's state, which holds its keys and every job's
// environment. It holds no output. After an error, what was written is of no use.
func (c *Client) Backup(ctx context.Context, w io.Writer) error {
	return c.persist(ctx, callPatience, func(func()) error {
		resp, err := c.send(ctx, get("/backup", nil))
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if _, err := io.Copy(w, resp.Body); err != nil {
			return final{fmt.Errorf("the backup was cut short: %w", err)}
		}
		return nil
	})
}

// Restore makes the local agent the one voter of a backup's pool, as of the
// backup. The other nodes follow it. A pool that has a leader is restored only with force.
func (c *Client) Restore(ctx context.Context, backup io.Reader, force bool) (Revival, error) {
	return c.revive(ctx, "/restore", io.NopCloser(backup), force)
}

// Recover makes the local agent, a voter, the one voter of a pool that has lost its
// majority. Without force it refuses if a majority is up, or another survivor has more of the log.
func (c *Client) Recover(ctx context.Context, force bool) (Revival, error) {
	return c.revive(ctx, "/recover", http.NoBody, force)
}

// revive makes one try only, since a second would begin another epoch.
func (c *Client) revive(ctx context.Context, path string, body io.Reader, force bool) (revival Revival, err error) {
	query := url.Values{}
	setFlag(query, "force", force)
	resp, err := c.sendStream(ctx, request{method: http.MethodPost, path: path, query: query}, body)
	if err != nil {
		return revival, err
	}
	defer resp.Body.Close()
	err = json.NewDecoder(resp.Body).Decode(&revival)
	return revival, err
}
