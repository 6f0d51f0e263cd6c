package policy

// ScopesOf returns the most that a role gives on the server through any client, sorted.
func (s *Server) ScopesOf(role string) []string {
	var scopes []string
	for _, r := range s.rules {
		if r.role.Name == role {
			scopes = append(scopes, r.scopes...)
		}
	}
	return sortedSet(scopes)
}

// AllowsTool returns a test of whether scopes, which must be expanded, suffice for a tool.
func (s *Server) AllowsTool(scopes []string) func(tool string) bool {
	return func(tool string) bool { return s.Allows(scopes, Operation{Kind: Tool, Name: tool}) }
}
