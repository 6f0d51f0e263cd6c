package policy

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/emas/emas/internal/problem"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// DeprecatedFeatures are those that MCP 2026-07-28 will remove.
var DeprecatedFeatures = []string{"roots", "sampling", "logging", "dynamic_registration", "http_sse"}

func (c *checker) register(path string, s *Server) {
	r := s.Register
	if r.GetClass() != "" {
		c.choice(path+".class", r.Class, "managed", "external", "custom")
	}
	if r.GetTransport() != "" {
		c.choice(path+".transport", r.Transport, "streamable-http", "sse", "stdio")
	}
	if r.GetReviewed() != "" {
		c.day(path+".reviewed", r.Reviewed)
	}
	for i, a := range r.GetAttestations() {
		c.attestation(problem.At(path+".attestations", i), a)
	}
}

func (c *checker) attestation(path string, a *policyv1.Attestation) {
	c.choice(path+".topic", a.Topic, "handles", "migration", "approvals", "evaluation")
	c.day(path+".date", a.Date)
	if a.Statement == "" || a.By == "" {
		c.Add(path, "needs statement and by: what is attested, and who says so")
	}
	if a.Topic == "migration" {
		c.choice(path+".feature", a.Feature, DeprecatedFeatures...)
		c.day(path+".due", a.Due)
	} else if a.Feature != "" || a.Due != "" {
		c.Add(path, "only a migration has feature and due")
	}
}

func (c *checker) choice(path, value string, choices ...string) {
	if !slices.Contains(choices, value) {
		c.Add(path, fmt.Sprintf("%q is not one of %s", value, strings.Join(choices, ", ")))
	}
}

func (c *checker) day(path, value string) {
	if _, err := time.Parse(time.DateOnly, value); err != nil {
		c.Add(path, fmt.Sprintf("%q is not a day; write it like 2026-09-30", value))
	}
}
