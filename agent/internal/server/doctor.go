package server

func examinePool(*call) error { return nil }

func (s *Server) examineHost(*call) error { return nil }
