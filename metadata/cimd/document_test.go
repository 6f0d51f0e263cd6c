package cimd

import (
	"slices"
	"testing"
)

func TestMarshal(t *testing.T) {
	const id = `{"client_id":"` + testID + `",`
	for _, test := range []struct {
		doc  Document
		want string
	}{
		{
			Document{Name: "App", RedirectURIs: []string{"http://localhost/cb"}},
			id + `"client_name":"App","redirect_uris":["http://localhost/cb"],"token_endpoint_auth_method":"none","response_types":["code"]}`,
		},
		{
			Document{GrantTypes: []string{"client_credentials"}, AuthMethods: []string{AuthPrivateKeyJWT}, JWKS: []byte(`{"keys":[` + publicKey + `]}`)},
			id + `"grant_types":["client_credentials"],` + signs + `,"jwks":{"keys":[` + publicKey + `]},"response_types":[]}`,
		},
		{
			Document{AuthMethods: []string{AuthNone, AuthPrivateKeyJWT}, JWKSURI: "https://app.example/k"},
			id + signs + `,"token_endpoint_auth_methods_supported":["none","private_key_jwt"],"jwks_uri":"https://app.example/k","response_types":["code"]}`,
		},
		{
			Document{AuthMethods: []string{AuthPrivateKeyJWT}, JWKS: []byte(`{"keys":[{"kty":"EC","d":"AAAA"}]}`)},
			id + signs + `,"response_types":["code"]}`,
		},
		{
			Document{AuthMethods: []string{AuthPrivateKeyJWT}, JWKS: []byte(`{"keys":`)},
			id + signs + `,"response_types":["code"]}`,
		},
	} {
		test.doc.ClientID = testID
		if got := string(test.doc.Marshal()); got != test.want {
			t.Errorf("got  %s\nwant %s", got, test.want)
		}
	}
}

func TestTrustChanges(t *testing.T) {
	const (
		remote = `"jwks_uri":"https://a.example/k"`
		inline = `"jwks":{"keys":[{"kid":"a","x":"1"},{"kid":"b","x":"2"}]}`
	)
	for _, test := range []struct {
		older, newer string
		want         []string
	}{
		{`"client_name":"A"`, `"client_name":"B","grant_types":["refresh_token"]`, nil},
		{
			`"redirect_uris":["https://a.example/","https://b.example/"]`,
			`"redirect_uris":["https://b.example/","https://a.example/","https://a.example/"]`, nil,
		},
		{
			`"redirect_uris":["https://a.example/"]`, `"redirect_uris":["https://b.example/"]`,
			[]string{"redirect https://b.example/ was added", "redirect https://a.example/ was removed"},
		},
		{
			remote + "," + signs, remote,
			[]string{"authentication method none was added", "authentication method private_key_jwt was removed"},
		},
		{remote, `"jwks_uri":"https://b.example/k"`, []string{"keys moved from https://a.example/k to https://b.example/k"}},
		{remote, inline, []string{"keys moved from https://a.example/k to the document itself"}},
		{`"a":1`, remote, []string{"keys moved from nowhere to https://a.example/k"}},
		{inline, `"jwks": {"keys": [ {"x":"2", "kid":"b"}, {"x":"1", "kid":"a"} ]}`, nil},
		{inline, `"jwks":{"keys":[{"kid":"a","x":"1"},{"kid":"b","x":"3"}]}`, []string{"inline keys changed"}},
	} {
		if got := mustParse(t, test.older).TrustChanges(mustParse(t, test.newer)); !slices.Equal(got, test.want) {
			t.Errorf("%s to %s: got %q, want %q", test.older, test.newer, got, test.want)
		}
	}
}
