package authz

import (
	"maps"
	"net/http"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/emas/emas/internal/clients"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/refusal"
	"github.com/emas/emas/metadata"
)

// Metadata serves the RFC 8414 document. For an issuer with a path, it belongs
// outside that path as well as inside.
func (s *Server) Metadata() http.Handler {
	document, _ := json.Marshal(metadata.ForIssuer(s.issuer)) // plain strings cannot fail
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if open(w, r, http.MethodGet) {
			writeDocument(w, document)
		}
	})
}

func writeDocument(w http.ResponseWriter, document []byte) {
	w.Header()["Content-Type"] = jsonType
	w.Header().Set("Cache-Control", "public, max-age=300")
	_, _ = w.Write(document) // it can only be the caller that has gone
}

func (s *Server) jwks(c *call) error {
	writeDocument(c.w, c.state.Keys.JWKS)
	return nil
}

// hostedClient serves the Client ID Metadata Document of one of the company's own agents.
func (s *Server) hostedClient(c *call) error {
	client := c.state.Policy.Client(s.issuer + "/clients/" + c.r.PathValue("file"))
	if client == nil || !client.Doc.Hosted {
		http.NotFound(c.w, c.r)
		return nil
	}
	doc := clients.Registered(client)
	doc.GrantTypes = nil
	for _, name := range slices.Sorted(maps.Keys(grantTypes)) {
		// A client that obtains ID-JAGs here presents them elsewhere.
		if kind := grantTypes[name].policyName; client.MayUse(kind) || kind == policy.IDJAG && client.MayUse(policy.TokenExchange) {
			doc.GrantTypes = append(doc.GrantTypes, name)
		}
	}
	writeDocument(c.w, doc.Marshal())
	return nil
}

// register answers the clients that try dynamic registration although it is not advertised.
func register(c *call) error {
	writeJSON(c.w, http.StatusNotFound, &errorResponse{
		Error:       refusal.InvalidRequest,
		Description: "There is no dynamic client registration here. Set the client's id to its Client ID Metadata Document URL, or to the id that your admin gave it.",
	})
	return nil
}
