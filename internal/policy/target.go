package policy

import (
	"slices"

	"github.com/emas/emas/internal/mcpwire"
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
	literal := s.Needs(Operation{t.Kind, t.URI.Literal})
	if len(literal) == 0 {
		return nil
	}
	return slices.Concat(needed, literal, s.Needs(Operation{t.Kind, t.URI.Loose}))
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
