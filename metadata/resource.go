package metadata

import (
	"net/url"
	"strings"
)

// ResourcePrefix starts the path of every [Resource] document.
const ResourcePrefix = "/.well-known/oauth-protected-resource"

// Resource is the RFC 9728 document that tells clients where to get a token
// for an MCP server.
type Resource struct {
	Resource             string   `json:"resource"`
	Name                 string   `json:"resource_name,omitzero"`
	AuthorizationServers []string `json:"authorization_servers"`
	Scopes               []string `json:"scopes_supported,omitempty"`
	BearerMethods        []string `json:"bearer_methods_supported"`
	DPoPRequired         bool     `json:"dpop_bound_access_tokens_required,omitzero"`
}

// ResourceURL returns where the resource's document is served: the well-known
// prefix goes between its host and its path (RFC 9728, section 3.1).
func ResourceURL(resource *url.URL) *url.URL {
	u := *resource
	u.Path = ResourcePrefix + strings.TrimSuffix(resource.Path, "/")
	u.RawPath = ResourcePrefix + strings.TrimSuffix(resource.EscapedPath(), "/")
	return &u
}
