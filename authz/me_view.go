package authz

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/emas/emas/internal/clients"
	"github.com/emas/emas/internal/directory"
	"github.com/emas/emas/internal/grant"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/refusal"
	"github.com/emas/emas/internal/registry"
	"github.com/emas/emas/internal/uri"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// A meView is what the employees' page shows.
type meView struct {
	FormToken, Search string
	GroupsUnknown     bool
	Disconnected      *connectionView

	Connections     []connectionView
	ConnectionPages pager
	Servers         []serverView
	ServerPages     pager
}

type connectionView struct {
	ID, Client, ClientHost, Server string
	Scopes                         []*policyv1.Scope
	Since, Used                    time.Time
}

type serverView struct {
	Title, Address string
	External       bool
	Scopes         []*policyv1.Scope // through any client
	Clients        []clientView
}

type clientView struct {
	Title, Host string
	Scopes      []*policyv1.Scope
	Setup       setup
}

func (s *Server) showMe(v *visit, session *directory.Session, form url.Values) error {
	tx := s.Store.View(v.ctx)
	who, err := s.Directory.Standing(session.Person)
	if err != nil {
		return err
	}
	live, err := s.Grants.Live(v.ctx, v.state, session.Person.ID)
	if err != nil {
		return err
	}
	me := &meView{FormToken: formToken(v, session), Search: strings.TrimSpace(form.Get("q")), GroupsUnknown: who.GroupsUnknown != ""}
	// The address alone must not be able to say that something was disconnected.
	if id := form.Get("disconnected"); id != "" {
		if g, err := s.ownGrant(tx, session.Person, id); err == nil && g.Ended != "" {
			me.Disconnected = new(viewConnection(v.state, g))
		} else if err != nil && !refusal.Final(err) {
			return err
		}
	}
	live, me.ConnectionPages = paginate(live, form, "connections")
	for _, g := range live {
		me.Connections = append(me.Connections, viewConnection(v.state, g))
	}
	servers := usableServers(v.state.Policy, who.Principal, me.Search)
	servers, me.ServerPages = paginate(servers, form, "servers")
	for _, server := range servers {
		me.Servers = append(me.Servers, viewServer(v.state, who.Principal, server))
	}
	page := s.view(v, "Your MCP access")
	page.Me, page.Contact, page.AgainURL = me, s.Config.Contact, s.issuer+mePath+"?prompt=login"
	page.ContactURL = contactURL(page.Contact, "MCP access")
	return render(v, http.StatusOK, "me.html", page)
}

func serverTitle(server *policy.Server) string { return cmp.Or(server.Title, server.Name) }

// usableServers returns the servers that who may use and that match the search, by title.
func usableServers(p *policy.Policy, who policy.Principal, search string) []*policy.Server {
	var servers []*policy.Server
	search = strings.ToLower(search)
	for _, doc := range p.Doc.GetServers() {
		matches := strings.Contains(strings.ToLower(doc.Title+"\n"+doc.Name+"\n"+doc.Resource), search)
		if server := p.Server(doc.Name); matches && len(usableClients(p, who, server)) > 0 {
			servers = append(servers, server)
		}
	}
	slices.SortStableFunc(servers, func(a, b *policy.Server) int {
		return cmp.Compare(strings.ToLower(serverTitle(a)), strings.ToLower(serverTitle(b)))
	})
	return servers
}

// usableClients returns the names of the clients through which who can get a token for the server.
func usableClients(p *policy.Policy, who policy.Principal, server *policy.Server) []string {
	return slices.DeleteFunc(p.Reach(server, policy.Operation{}, nil).ForPeople(server.RolesHeld(who)), func(name string) bool {
		return server.External != nil && !p.ClientNamed(name).MayUse(policy.TokenExchange)
	})
}

func viewServer(state *registry.State, who policy.Principal, server *policy.Server) serverView {
	view := serverView{Title: serverTitle(server), Address: server.Resource, External: server.External != nil}
	var all []string
	for _, name := range usableClients(state.Policy, who, server) {
		client := state.Policy.ClientNamed(name)
		scopes := server.Permit(who, client).Scopes
		all = append(all, scopes...)
		title, host := clientTitle(state, client)
		view.Clients = append(view.Clients, clientView{title, host, describeScopes(server, scopes), setupFor(client, server)})
	}
	view.Scopes = describeScopes(server, all)
	return view
}

func viewConnection(state *registry.State, g *grant.Grant) connectionView {
	view := connectionView{ID: g.ID, Client: g.Client, Server: g.Resource, Since: g.Created.UTC(), Used: g.Used.UTC()}
	if client := state.Policy.Client(g.Client); client != nil {
		view.Client, view.ClientHost = clientTitle(state, client)
	}
	if server := state.Policy.ServerAt(g.Resource); server != nil {
		view.Server, view.Scopes = serverTitle(server), describeScopes(server, g.Scopes)
	}
	return view
}

// clientTitle also returns who publishes the client, if it chose its own name.
// It fetches nothing, so that no client's host can hold up the page.
func clientTitle(state *registry.State, c *policy.Client) (title, host string) {
	doc := clients.InForce(state.Approval(c.ID), c)
	if c.Title != "" || doc == nil || !c.Fetched() {
		return cmp.Or(c.Title, c.Name), ""
	}
	return doc.Name, uri.Host(c.ID)
}

// describeScopes returns the named scopes and all that they imply, in the policy's order.
func describeScopes(server *policy.Server, names []string) []*policyv1.Scope {
	given := server.Expand(names)
	return slices.DeleteFunc(slices.Clone(server.Scopes), func(scope *policyv1.Scope) bool {
		return !policy.Covers(given, []string{scope.Name})
	})
}

const pageSize = 20

// A pager says which part of a list is shown, and links to the parts beside it.
type pager struct {
	List               string
	First, Last, Total int
	Previous, Next     string
}

// paginate returns the page of a list that the form asks for, or the nearest that there is.
func paginate[Item any](items []Item, form url.Values, list string) ([]Item, pager) {
	asked, _ := strconv.Atoi(form.Get(list)) // anything else is the first page
	last := (len(items) + pageSize - 1) / pageSize
	number := max(min(asked, last), 1)
	link := func(to int) string {
		if to < 1 || to > last {
			return ""
		}
		query := only(form, "q", "connections", "servers")
		query.Set(list, strconv.Itoa(to))
		return "?" + query.Encode() + "#" + list
	}
	from, to := (number-1)*pageSize, min(number*pageSize, len(items))
	return items[from:to], pager{list, from + 1, to, len(items), link(number - 1), link(number + 1)}
}
