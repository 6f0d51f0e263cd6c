package scim_test

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/sandbox"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

// A client is an identity provider's SCIM client.
type client struct {
	t          *testing.T
	url, token string
}

// start returns the clients of two providers.
func start(t *testing.T, o emastest.Options) (corp, partner client) {
	o.NoPolicy, o.Configure = true, func(cfg *configv1.Config) {
		first := cfg.IdentityProviders[0]
		first.ScimToken = "the token that corp sends"
		cfg.IdentityProviders = append(cfg.IdentityProviders,
			&configv1.IdentityProvider{Name: "partner", Issuer: first.Issuer, ClientId: "emas", ClientSecret: "x", ScimToken: "the token that partner sends"})
	}
	e := emastest.Start(t, o)
	return client{t, e.Issuer + "/idp/corp/scim/v2", "the token that corp sends"}, client{t, e.Issuer + "/idp/partner/scim/v2", "the token that partner sends"}
}

type resource struct {
	ID        string     `json:"id"`
	Value     string     `json:"value"`
	Total     int        `json:"totalResults"`
	Resources []resource `json:"Resources"`
	Members   []resource `json:"members"`
}

// do sends "METHOD /path". The answer must have the status and each text, or lack one that starts with !.
func (c client) do(request, body string, status int, texts ...string) (answer resource) {
	c.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	reply, err := sandbox.Do(c.t.Context(), method, c.url+path, body, "Authorization", "Bearer "+c.token)
	if err != nil || reply.Status != status {
		c.t.Fatalf("%s %.200s: got %v, %v, want %d", request, body, reply, err, status)
	}
	for _, text := range texts {
		if text, lacks := strings.CutPrefix(text, "!"); strings.Contains(reply.Body, text) == lacks {
			c.t.Errorf("%s: whether it has %s is wrong in %s", request, text, reply.Body)
		}
	}
	if reply.Body != "" && (json.Unmarshal([]byte(reply.Body), &answer) != nil || reply.Header.Get("Content-Type") != "application/scim+json") {
		c.t.Fatalf("%s: the answer is not SCIM: %v", request, reply)
	}
	return answer
}

func (c client) finds(collection, filter string, want ...string) {
	c.t.Helper()
	var got []string
	for _, r := range c.do("GET "+collection+"?filter="+url.QueryEscape(filter), "", 200, `"Resources":[`).Resources {
		got = append(got, r.ID)
	}
	if !slices.Equal(got, want) {
		c.t.Errorf("%s found %v, want %v", filter, got, want)
	}
}

func patch(operations ...string) string {
	return `{"schemas":["urn:ietf:params:scim:api:messages:2.0:PatchOp"],"Operations":[` + strings.Join(operations, ",") + `]}`
}

const enterprise = "urn:ietf:params:scim:schemas:extension:enterprise:2.0:User"

func TestUsers(t *testing.T) {
	t.Parallel()
	c, partner := start(t, emastest.Options{})
	id := c.do("POST /Users", `{"schemas":[],"id":"theirs","userName":"Dana@acme.example","externalId":"00uA","PASSWORD":"hunter2","name":{"familyName":"Example"}}`,
		201, `"userName":"Dana@acme.example"`, `"active":true`, `"resourceType":"User"`, "!hunter2", "!theirs").ID
	user := "/Users/" + id
	c.do("POST /Users", `{"userName":"DANA@acme.example"}`, 409, `"scimType":"uniqueness"`, `"status":"409"`)
	c.do("POST /Users", `{"userName":"other","externalId":"00uA"}`, 409)
	c.do("PATCH "+user, patch(
		`{"op":"Add","path":"title","value":"Analyst"}`,
		`{"op":"Replace","path":"emails[type eq \"work\"].value","value":"first@acme.example"}`,
		`{"op":"add","path":"emails","value":[{"type":"home","value":"home@example.com"}]}`,
		`{"op":"Replace","path":"EMAILS[type eq \"work\"].value","value":"d@acme.example"}`,
		`{"op":"replace","value":{"name.givenName":"Dana","`+enterprise+`:employeeNumber":"E-1042","password":"hunter2"}}`,
		`{"op":"Add","path":"manager","value":[{"$ref":null,"value":"u-2"}]}`,
		`{"op":"Replace","path":"active","value":"False"}`,
	), 200, `"title":"Analyst"`, `"name":{"familyName":"Example","givenName":"Dana"}`, `":{"employeeNumber":"E-1042"}`, `"active":false`,
		`"emails":[{"type":"work","value":"d@acme.example"},{"type":"home",`, "!hunter2")

	c.finds("/Users", `userName eq "dana@ACME.example"`, id)
	c.finds("/Users", `externalId eq "00uA" and active eq false`, id)
	c.finds("/Users", `externalId eq "00uA" and active eq true`)
	c.finds("/Users", `externalId eq "00ua"`)
	c.finds("/Users", `emails[type eq "work"].value eq "D@acme.example"`, id)
	c.finds("/Users", `emails[type eq "work"].value eq "home@example.com"`)
	c.finds("/Users", `emails.value eq "first@acme.example"`)
	for _, filter := range []string{`userName co "d"`, `userName eq "a" or userName eq "b"`, `title eq "Analyst"`, `userName eq "a" and `, "userName"} {
		c.do("GET /Users?filter="+url.QueryEscape(filter), "", 400, "invalidFilter")
	}

	for _, bad := range []string{
		`{"op":"move","path":"title","value":"x"}`, `{"op":"remove"}`, `{"op":"add","path":"title"}`, `{"op":"add","path":"a..b","value":1}`,
		`{"op":"remove","path":"userName"}`, `{"op":"replace","path":"active","value":"maybe"}`,
		`{"op":"add","path":"notes","value":"` + strings.Repeat("x", 64<<10) + `"}`, strings.Repeat(`{"op":"remove","path":"a"},`, 200) + `{"op":"remove","path":"a"}`,
	} {
		c.do("PATCH "+user, patch(`{"op":"replace","path":"title","value":"Changed"}`, bad), 400)
	}
	c.do("POST /Users", `{"userName":"a","active":true,"Active":false}`, 400)
	c.do("POST /Users", `{"userName":"a","password":"hunter2`, 400, "!hunter2")
	c.do("POST /Users", `null`, 400)
	c.do("POST /Users", `{"userName":"nobody","active":false}`, 400, "nobody can be blocked")
	c.do("PATCH "+user, patch(`{"op":"remove","path":"emails[type eq \"home\"]"}`), 200, `"title":"Analyst"`, "!home")
	c.do("PUT "+user, `{"userName":"dana2"}`, 200, `"externalId":"00uA"`, `"active":false`, "!title")

	partner.do("GET "+user, "", 404)
	partner.do("DELETE "+user, "", 404)
	partner.finds("/Users", `userName eq "dana2"`)
	client{t, c.url, partner.token}.do("GET "+user, "", 401)

	c.do("DELETE "+user, "", 204)
	c.do("DELETE "+user, "", 404)
	c.do("POST /Users", `{"userName":"dana2","externalId":"00uA"}`, 201)
	c.do("GET /Users", "", 200, `"totalResults":1`)

	c.do("GET /ServiceProviderConfig", "", 200, `"patch":{"supported":true}`)
	c.do("GET /Schemas", "", 200, `"totalResults":3`)
	c.do("GET /ResourceTypes/Group", "", 200, `"endpoint":"/Groups"`)
	c.do("GET /Nothing", "", 404)
	c.do("POST /Bulk", "{}", 501)
}

func TestGroupsAndPaging(t *testing.T) {
	emastest.EachStore(t, func(t *testing.T, o emastest.Options) {
		c, partner := start(t, o)
		var ids, listed []string
		for i := range 45 {
			ids = append(ids, c.do("POST /Users", fmt.Sprintf(`{"userName":"u%d","externalId":"s%d"}`, i, i), 201).ID)
		}
		for start := 1; start <= 50; start += 7 {
			for _, r := range c.do(fmt.Sprintf("GET /Users?startIndex=%d&count=7", start), "", 200, `"totalResults":45`).Resources {
				listed = append(listed, r.ID)
			}
		}
		if slices.Sort(ids); !slices.Equal(listed, ids) {
			t.Errorf("the pages have %v, want %v", listed, ids)
		}
		c.do("GET /Users?count=0&startIndex=-1", "", 200, `"totalResults":45,"startIndex":1,"itemsPerPage":0`)
		c.do("GET /Users?count=many", "", 400)

		members := func(ids ...string) string { return `[{"value":"` + strings.Join(ids, `"},{"value":"`) + `"}]` }
		id := c.do("POST /Groups", `{"displayName":"eng","externalId":"g-1","members":`+members(ids[:3]...)+`}`, 201).ID
		group := "/Groups/" + id
		has := func(want ...string) {
			t.Helper()
			var got []string
			for _, m := range c.do("GET "+group, "", 200).Members {
				got = append(got, m.Value)
			}
			if !slices.Equal(got, want) {
				t.Fatalf("the members are %v, want %v", got, want)
			}
		}
		c.do("POST /Groups", `{"displayName":"ENG"}`, 409)
		c.do("POST /Groups", `{}`, 400)
		c.do("GET "+group+"?excludedAttributes=members", "", 200, "!members")
		c.finds("/Groups", `displayName eq "Eng"`, id)
		c.finds("/Groups", fmt.Sprintf(`id eq %q and members[value eq %q]`, id, ids[0]), id)
		c.finds("/Groups", fmt.Sprintf(`externalId eq "g-1" and members eq %q`, ids[9]))

		c.do("PATCH "+group, patch(`{"op":"Remove","path":"members","value":`+members(ids[0])+`}`), 204)
		c.do("PATCH "+group, patch(`{"op":"Remove","path":"members","value":[]}`), 204)
		c.do("PATCH "+group, patch(`{"op":"remove","path":"members"}`, `{"op":"add","path":"members","value":["bare"]}`), 400)
		has(ids[1:3]...)
		stranger := partner.do("POST /Users", `{"userName":"u1"}`, 201).ID
		c.do("PATCH "+group, patch(`{"op":"add","path":"members","value":`+members(ids[2], ids[3], ids[4], stranger)+`}`,
			`{"op":"remove","path":"members[value eq \"`+ids[4]+`\"]"}`), 204)
		has(ids[1:4]...)
		c.do("DELETE /Users/"+ids[1], "", 204)
		has(ids[2:4]...)
		c.do("PUT "+group, `{"displayName":"engineering","members":`+members(ids[3:]...)+`}`, 200, `"externalId":"g-1"`)
		has(ids[3:]...)
		c.do("PATCH "+group, patch(`{"op":"remove","path":"members"}`), 204)
		has()
		partner.do("DELETE "+group, "", 404)
		c.do("DELETE "+group, "", 204)
		c.do("PATCH "+group, patch(`{"op":"add","path":"members","value":`+members(ids[2])+`}`), 404)
		c.do("GET /Groups", "", 200, `"totalResults":0`)
	})
}
