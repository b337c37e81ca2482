package server

import "net/http"

func serveHealth(func() error) http.Handler { return http.NotFoundHandler() }

func (s *Server) serveTargets(w http.ResponseWriter, r *http.Request) { http.NotFound(w, r) }

func listTargets(*call) error { return nil }
