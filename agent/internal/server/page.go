package server

import "net/http"

type links struct{}

func pageRoutes() []route { return nil }

func (s *Server) page(*links) http.Handler { return http.NotFoundHandler() }

func (s *Server) makeLink(*call) error { return nil }
