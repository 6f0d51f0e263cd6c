package policy

import (
	"slices"

	"github.com/emas/emas/internal/mcpwire"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// A Target is an operation as a caller spelt it. A resource's name is then its normal form.
type Target struct {
	Operation
	URI mcpwire.URI // of a resource
}

// ParseTarget refuses what a guard would not let through under any policy.
func ParseTarget(kind Kind, name string) (Target, *mcpwire.Error) {
	t := Target{Operation: Operation{kind, name}}
	var fault *mcpwire.Error
	if name == "" {
		fault = &mcpwire.Error{Code: mcpwire.CodeInvalidParams, Message: "the request must name one " + string(kind)}
	} else if kind == Resource {
		t.URI, fault = mcpwire.ParseURI(name)
		t.Name = t.URI.Normal
	}
	return t, fault
}

// Needs returns the scopes that the target needs, or none if policy does not cover it.
func (t Target) Needs(s *Server) []string {
	needed := s.Needs(t.Operation)
	if t.Kind != Resource || len(needed) == 0 {
		return needed
	}
	// The server gets the URI as it was sent, so each reading of it counts.
	literal, loose := s.Needs(Operation{t.Kind, t.URI.Literal}), s.Needs(Operation{t.Kind, t.URI.Loose})
	if len(literal) == 0 || len(loose) == 0 && !s.coversLoosely(t.URI.Loose) {
		return nil
	}
	return slices.Concat(needed, literal, loose)
}

// coversLoosely serves the patterns that themselves have what the loose reading
// drops, such as a query or a last slash.
func (s *Server) coversLoosely(loose string) bool {
	return slices.ContainsFunc(s.Scopes, func(scope *policyv1.Scope) bool {
		return slices.ContainsFunc(scope.Resources, func(pattern string) bool {
			uri, _ := mcpwire.ParseURI(pattern) // a policy's patterns have been checked
			return Match(uri.Loose, loose) || Match(uri.Loose, loose+"/")
		})
	})
}

// OneOperation returns the operation that is named, which is zero if none is.
// It is not ok if several are.
func OneOperation(tool, resource, prompt string) (op Operation, ok bool) {
	named := slices.DeleteFunc([]Operation{{Tool, tool}, {Resource, resource}, {Prompt, prompt}}, func(op Operation) bool { return op.Name == "" })
	if len(named) == 1 {
		op = named[0]
	}
	return op, len(named) <= 1
}
