package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/emas/emas/idp/idptest"
	"github.com/emas/emas/internal/emastest"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

func groupsFromSCIM(cfg *configv1.Config) { cfg.IdentityProviders[0].GroupsSource = "scim" }

func memberList(ids ...string) string {
	return `[{"value":"` + strings.Join(ids, `"},{"value":"`) + `"}]`
}

func (c company) createGroup(name string, members ...string) (path string) {
	c.t.Helper()
	body := fmt.Sprintf(`{"displayName":%q,"members":%s}`, name, memberList(members...))
	return "/Groups/" + c.field(c.status(c.scim(http.MethodPost, "/Groups?excludedAttributes=members", body), http.StatusCreated), "id")
}

func (c company) groupsOf(user string) string {
	c.t.Helper()
	found, err := c.Admin.GetPerson(c.t.Context(), &adminv1.GetPersonRequest{User: user})
	c.Must(err)
	return strings.Join(found.Groups, " ")
}

func TestOffboardingFromSCIMGroups(t *testing.T) {
	t.Parallel()
	c := startCompany(t, emastest.Options{Redis: true, Configure: groupsFromSCIM})
	dana, sam := c.provision(emastest.Dana), c.provision(emastest.Sam)
	c.status(c.scim(http.MethodGet, "/Groups/none", ""), http.StatusNotFound)
	if page := c.Flow(emastest.Dana).Open(); page.Status != http.StatusForbidden {
		t.Fatalf("her claims gave her access: %v", page)
	}
	group := c.createGroup("support-team", dana, sam)
	add := `{"op":"Add","path":"members","value":[{"$ref":null,"value":"` + dana + `"}]}`
	spared := c.signIn(emastest.Sam)
	for dialect, remove := range map[string]string{
		"Entra":            `{"op":"Remove","path":"members","value":` + memberList(dana) + `}`,
		"Okta":             `{"op":"replace","value":{"id":"x","displayName":"support-team"}},{"op":"remove","path":"members[value eq \"` + dana + `\"]"}`,
		"Okta's full push": `{"op":"replace","path":"members","value":` + memberList(sam) + `}`,
	} {
		tokens, wiki := c.signIn(emastest.Dana), c.Flow(emastest.Dana, "resource", c.Wiki.URL).Tokens()
		c.patch(group, remove)
		c.dead(tokens)
		c.alive(spared)
		c.Works(c.OK(c.Refresh(wiki.RefreshToken)).AccessToken)
		c.equal(dialect, c.effects(c.receipts(emastest.Dana.Email)[0].Id), "regrouped")
		c.patch(group, add)
	}

	other := company{c.With(t), t}
	other.Sandbox = new(*c.Sandbox)
	other.Replica = c.NewReplica()
	c.equal("her groups at another replica", other.groupsOf(emastest.Dana.Email), "support-team")
	wiki := c.Flow(emastest.Dana, "resource", c.Wiki.URL).Tokens()
	c.patch(group, `{"op":"Replace","path":"displayName","value":"former-support"}`)
	c.equal("her groups there after a rename", other.groupsOf(emastest.Dana.Email), "former-support")
	c.dead(spared)
	c.alive(wiki)

	c.patch(group, `{"op":"Add","path":"externalId","value":"support-team"}`)
	c.patch("/Users/"+sam, `{"op":"replace","value":{"active":false}}`)
	c.patch("/Users/"+sam, `{"op":"replace","value":{"active":true}}`)
	c.signIn(emastest.Sam) // Entra does not send memberships again

	c.patch("/Users/"+sam, `{"op":"replace","value":{"active":false}}`)
	c.patch("/Users/"+sam, `{"op":"replace","value":{"active":true,"externalId":"noor"}}`)
	c.turnedAway(emastest.Sam)
	c.Flow(emastest.Noor, "resource", c.Wiki.URL).Tokens()
	c.equal("the groups of the name's next holder", c.groupsOf(emastest.Noor.Email), "")

	tokens := c.signIn(emastest.Dana)
	c.status(c.scim(http.MethodDelete, group, ""), http.StatusNoContent)
	c.dead(tokens)
	c.alive(wiki)
	c.equal("her groups in the end", other.groupsOf(emastest.Dana.Email), "")
}

func TestOffboardingFromDirectoryGroups(t *testing.T) {
	t.Parallel()
	c := startCompany(t, emastest.Options{
		IdP: idptest.Options{Flavor: idptest.Entra, Behavior: idptest.Behavior{NoGroupsClaim: true}},
		Configure: func(cfg *configv1.Config) {
			cfg.IdentityProviders[0].GroupsSource = "directory"
			cfg.Lifetimes = &configv1.Lifetimes{IdpRecheck: durationpb.New(time.Nanosecond)}
		},
	})
	tokens := c.signIn(emastest.Dana)

	c.IdP.Fail(idptest.Graph, 1000)
	tokens = c.OK(c.Refresh(tokens.RefreshToken))
	c.alive(tokens)
	if page := c.Flow(emastest.Sam).Open(); page.Status != http.StatusServiceUnavailable {
		t.Fatalf("with groups that were never read, got %v", page)
	}

	c.IdP.Fail(idptest.Graph, 0)
	moved := emastest.Dana
	moved.Groups = []string{"sales"}
	c.IdP.PutUser(moved)
	c.Refused(c.Refresh(tokens.RefreshToken), "invalid_grant")
	c.Dies(tokens.AccessToken)
	c.equal("her groups", c.groupsOf(moved.Email), "sales")
}
