// Package agent runs one node of a muster pool.
package agent

import "context"

// Run runs a node until ctx ends.
func Run(ctx context.Context, cfg Config) error { _, err := cfg.complete(); return err }
