package policy

func (c *checker) register(_ string, _ *Server) {}
