package api

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/muster/muster/internal/limit"
)

// DashboardRequest asks for a link to the web page.
type DashboardRequest struct {
	// TTL is eight hours if zero, and at most seven days.
	TTL Duration `json:"ttl,omitzero"`
}

// Validate checks what can be checked without a pool.
func (r DashboardRequest) Validate() error {
	if r.TTL < 0 || r.TTL > Duration(limit.DashboardTTL) {
		return fmt.Errorf("ttl is %s; a link may last up to %s", Offset(r.TTL), Duration(limit.DashboardTTL))
	}
	return nil
}

// DashboardLink lets whoever has it read the web page as the user who asked for it.
type DashboardLink struct {
	URL string `json:"url"`
	// Expires is when it stops working, unless the agent exits first.
	Expires time.Time `json:"expires"`
}

// NewDashboardLink makes a link to the web page on the local agent's HTTP port.
func (c *Client) NewDashboardLink(ctx context.Context, req DashboardRequest) (DashboardLink, error) {
	return change[DashboardLink](ctx, c, http.MethodPost, "/agent/dashboard", nil, req)
}
