// Package metadata has the documents by which clients discover an
// authorization server (RFC 8414) and a protected resource (RFC 9728).
package metadata

// The paths of emas's endpoints, below its issuer.
const (
	AuthorizePath  = "/authorize"
	TokenPath      = "/token"
	RevokePath     = "/revoke"
	IntrospectPath = "/introspect"
	JWKSPath       = "/jwks.json"
	// ServerPath goes between the issuer's host and its path, if it has one.
	ServerPath = "/.well-known/oauth-authorization-server"
)

// CallbackURL is where the named identity provider sends browsers back to.
func CallbackURL(issuer, provider string) string { return issuer + "/idp/" + provider + "/callback" }

// Server is an RFC 8414 document.
type Server struct {
	Issuer                string `json:"issuer"`
	AuthorizationEndpoint string `json:"authorization_endpoint"`
	TokenEndpoint         string `json:"token_endpoint"`
	RevocationEndpoint    string `json:"revocation_endpoint"`
	IntrospectionEndpoint string `json:"introspection_endpoint"`
	JWKSURI               string `json:"jwks_uri"`

	ResponseTypes        []string `json:"response_types_supported"`
	ResponseModes        []string `json:"response_modes_supported"`
	GrantTypes           []string `json:"grant_types_supported"`
	CodeChallengeMethods []string `json:"code_challenge_methods_supported"`

	TokenAuthMethods            []string `json:"token_endpoint_auth_methods_supported"`
	TokenAuthAlgorithms         []string `json:"token_endpoint_auth_signing_alg_values_supported"`
	RevocationAuthMethods       []string `json:"revocation_endpoint_auth_methods_supported"`
	RevocationAuthAlgorithms    []string `json:"revocation_endpoint_auth_signing_alg_values_supported"`
	IntrospectionAuthMethods    []string `json:"introspection_endpoint_auth_methods_supported"`
	IntrospectionAuthAlgorithms []string `json:"introspection_endpoint_auth_signing_alg_values_supported"`

	IssuerInResponse  bool `json:"authorization_response_iss_parameter_supported"`
	ClientIDDocuments bool `json:"client_id_metadata_document_supported"`
}

// ForIssuer returns emas's own document. It lists no scopes: some clients ask
// for every one listed, and offline_access makes others force a consent page.
func ForIssuer(issuer string) *Server {
	// Some clients take the first method, and one derives its client_id from
	// the list, so neither its order nor its contents may change.
	methods := []string{"client_secret_post", "client_secret_basic", "private_key_jwt", "none"}
	algorithms := []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"}
	return &Server{
		Issuer:                issuer,
		AuthorizationEndpoint: issuer + AuthorizePath,
		TokenEndpoint:         issuer + TokenPath,
		RevocationEndpoint:    issuer + RevokePath,
		IntrospectionEndpoint: issuer + IntrospectPath,
		JWKSURI:               issuer + JWKSPath,

		ResponseTypes:        []string{"code"},
		ResponseModes:        []string{"query"},
		GrantTypes:           []string{"authorization_code", "refresh_token", "client_credentials"},
		CodeChallengeMethods: []string{"S256"},

		TokenAuthMethods: methods, TokenAuthAlgorithms: algorithms,
		RevocationAuthMethods: methods, RevocationAuthAlgorithms: algorithms,
		IntrospectionAuthMethods: methods[:3], IntrospectionAuthAlgorithms: algorithms,

		IssuerInResponse:  true,
		ClientIDDocuments: true,
	}
}
