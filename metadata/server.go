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
	UserinfoPath   = "/userinfo"
	DevicePath     = "/device_authorization"
	OpenIDPath     = "/.well-known/openid-configuration"
	// ServerPath goes between the issuer's host and its path, if it has one.
	ServerPath = "/.well-known/oauth-authorization-server"
)

// The grant types and token types that are named by URNs.
const (
	JWTBearerGrant     = "urn:ietf:params:oauth:grant-type:jwt-bearer"
	TokenExchangeGrant = "urn:ietf:params:oauth:grant-type:token-exchange"
	DeviceCodeGrant    = "urn:ietf:params:oauth:grant-type:device_code"

	AccessTokenType  = "urn:ietf:params:oauth:token-type:access_token"
	RefreshTokenType = "urn:ietf:params:oauth:token-type:refresh_token"
	IDTokenType      = "urn:ietf:params:oauth:token-type:id_token"
	IDJAGType        = "urn:ietf:params:oauth:token-type:id-jag"
)

// CallbackURL is where the named identity provider sends browsers back to.
func CallbackURL(issuer, provider string) string { return issuer + "/idp/" + provider + "/callback" }

// Server is an RFC 8414 document, and an OpenID discovery document too.
type Server struct {
	Issuer                string `json:"issuer"`
	AuthorizationEndpoint string `json:"authorization_endpoint"`
	TokenEndpoint         string `json:"token_endpoint"`
	RevocationEndpoint    string `json:"revocation_endpoint"`
	IntrospectionEndpoint string `json:"introspection_endpoint"`
	UserinfoEndpoint      string `json:"userinfo_endpoint"`
	DeviceEndpoint        string `json:"device_authorization_endpoint"`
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

	GrantProfiles     []string `json:"authorization_grant_profiles_supported"`
	ChainedTokenTypes []string `json:"identity_chaining_requested_token_types_supported"`
	SubjectTypes      []string `json:"subject_types_supported"`
	IDTokenAlgorithms []string `json:"id_token_signing_alg_values_supported"`
	DPoPAlgorithms    []string `json:"dpop_signing_alg_values_supported"`
	RequestURIs       bool     `json:"request_uri_parameter_supported"` // whose absence would mean true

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
		UserinfoEndpoint:      issuer + UserinfoPath,
		DeviceEndpoint:        issuer + DevicePath,
		JWKSURI:               issuer + JWKSPath,

		ResponseTypes:        []string{"code"},
		ResponseModes:        []string{"query"},
		GrantTypes:           []string{"authorization_code", "refresh_token", "client_credentials", JWTBearerGrant, TokenExchangeGrant, DeviceCodeGrant},
		CodeChallengeMethods: []string{"S256"},

		TokenAuthMethods: methods, TokenAuthAlgorithms: algorithms,
		RevocationAuthMethods: methods, RevocationAuthAlgorithms: algorithms,
		IntrospectionAuthMethods: methods[:3], IntrospectionAuthAlgorithms: algorithms,

		GrantProfiles:     []string{"urn:ietf:params:oauth:grant-profile:id-jag"},
		ChainedTokenTypes: []string{IDJAGType},
		SubjectTypes:      []string{"public"},
		IDTokenAlgorithms: []string{"RS256"},
		DPoPAlgorithms:    algorithms,

		IssuerInResponse:  true,
		ClientIDDocuments: true,
	}
}
