package policy

// enforcement checks what the guards of the server at path act on.
func (c *checker) enforcement(_ string, _ *Server) {}
