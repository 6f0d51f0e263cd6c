package policy

import (
	"slices"
	"strings"

	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// A Server is one compiled MCP server.
type Server struct {
	*policyv1.Server
	Baseline []string // the only scopes that may be advertised

	scopes map[string]*policyv1.Scope
	rules  []rule // in the order of the roles
	// callers are the resources whose tokens can be exchanged, in any number of hops, for one of ours.
	callers map[string]bool
}

func compileServer(doc *policyv1.Server) *Server {
	s := &Server{Server: doc, scopes: map[string]*policyv1.Scope{}}
	for _, scope := range doc.Scopes {
		s.scopes[scope.Name] = scope
		if scope.Baseline {
			s.Baseline = append(s.Baseline, scope.Name)
		}
	}
	return s
}

// Scope returns the scope of that name, or nil.
func (s *Server) Scope(name string) *policyv1.Scope { return s.scopes[name] }

// Expand returns the named scopes and all that they imply, sorted. It drops
// names that the server does not define.
func (s *Server) Expand(names []string) []string {
	var all []string
	var visit func(names []string)
	visit = func(names []string) {
		for _, name := range names {
			i, seen := slices.BinarySearch(all, name)
			if scope := s.scopes[name]; scope != nil && !seen {
				all = slices.Insert(all, i, name)
				visit(scope.Implies)
			}
		}
	}
	visit(names)
	return all
}

// A Kind is a kind of thing that an MCP server offers.
type Kind string

// The kinds that scopes cover.
const (
	Tool     Kind = "tool"
	Resource Kind = "resource"
	Prompt   Kind = "prompt"
)

// An Operation is the use of one tool, resource or prompt.
type Operation struct {
	Kind Kind
	Name string // for a resource, its normalised URI
}

// Patterns returns the patterns that a scope has for this kind.
func (k Kind) Patterns(scope *policyv1.Scope) []string {
	switch k {
	case Tool:
		return scope.Tools
	case Resource:
		return scope.Resources
	case Prompt:
		return scope.Prompts
	}
	return nil
}

// Needs returns every scope that matches the operation. None means that policy
// does not cover it, so nobody may do it.
func (s *Server) Needs(op Operation) []string {
	var needed []string
	for _, scope := range s.Scopes {
		if slices.ContainsFunc(op.Kind.Patterns(scope), func(pattern string) bool { return Match(pattern, op.Name) }) {
			needed = append(needed, scope.Name)
		}
	}
	return needed
}

// Allows reports whether scopes, which must be expanded, suffice for the operation.
func (s *Server) Allows(scopes []string, op Operation) bool {
	needed := s.Needs(op)
	return len(needed) > 0 && Covers(scopes, needed)
}

// Covers reports whether the sorted list has every one of names.
func Covers(sorted, names []string) bool {
	return !slices.ContainsFunc(names, func(name string) bool {
		_, found := slices.BinarySearch(sorted, name)
		return !found
	})
}

// Match reports whether name fits a pattern in which * is any run of characters.
func Match(pattern, name string) bool {
	prefix, pattern, wild := strings.Cut(pattern, "*")
	if !wild {
		return prefix == name
	}
	name, ok := strings.CutPrefix(name, prefix)
	for ok {
		var part string
		if part, pattern, wild = strings.Cut(pattern, "*"); !wild {
			return strings.HasSuffix(name, part)
		}
		_, name, ok = strings.Cut(name, part)
	}
	return false
}
