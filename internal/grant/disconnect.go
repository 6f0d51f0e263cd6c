package grant

import (
	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/directory"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/store"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// Disconnect is [Service.End], and also forgets the consent behind the grant,
// so that the person is asked in full next time.
func (s *Service) Disconnect(tx *store.Tx, g *Grant, event audit.Event) error {
	// From the grant alone, since policy may no longer list its client or server.
	approved := &Request{
		Person: &directory.Person{ID: g.Person},
		Client: &policy.Client{ID: g.Client},
		Server: &policy.Server{Server: &policyv1.Server{Resource: g.Resource}},
	}
	consents.Delete(tx, consentID(approved, g.RedirectURI))
	return s.End(tx, g, event)
}
