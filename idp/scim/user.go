package scim

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/emas/emas/internal/directory"
	"github.com/emas/emas/internal/store"
)

// A user is a SCIM User. Its externalId is the person's subject at sign-in.
type user struct {
	ID         string   `json:"id"`
	Attributes object   `json:"attributes"`
	Groups     []string `json:"groups,omitempty"`
	Meta       meta     `json:"meta"`
}

const (
	users store.Table[user] = "scim-user"
	// Members are a collection, an email in lower case, a space and an id.
	usersByEmail store.Index = "scim-user-by-email"
)

const (
	largestUser    = 64 << 10
	mostAttributes = 200
)

func (u *user) name() string    { return u.Attributes.text("userName") }
func (u *user) subject() string { return u.Attributes.text("externalId") }
func (u *user) active() bool    { return u.Attributes.text("active") == "true" }

// emails returns what a sign-in may call the user, the main address first. Other
// addresses are left out, since a private or shared one may be someone else's too.
func (u *user) emails() (emails []string) {
	a := u.Attributes
	main := cmp.Or(slices.Concat(
		a.texts(path{attribute: "emails", where: "primary", is: "true"}),
		a.texts(path{attribute: "emails", where: "type", is: "work"}),
		a.texts(path{attribute: "emails"}),
	)...)
	if main != "" {
		emails = append(emails, main)
	}
	if name := u.name(); strings.Contains(name, "@") && !strings.EqualFold(name, main) {
		emails = append(emails, name)
	}
	return emails
}

func (u *user) account() *directory.Account {
	a := u.Attributes
	name := objectOf(a.get("name"))
	return &directory.Account{
		Name:           cmp.Or(a.text("displayName"), name.text("formatted"), strings.TrimSpace(name.text("givenName")+" "+name.text("familyName"))),
		Emails:         u.emails(),
		EmployeeNumber: objectOf(a.get(enterpriseSchema)).text("employeeNumber"),
		Groups:         u.Groups,
	}
}

var errLargeUser = badRequest("invalidValue", "a user may have at most 200 attributes and 64 KiB")

func (u *user) checkSize() error {
	size := 0
	for name, value := range u.Attributes {
		size += len(name) + len(value)
	}
	if size > largestUser || len(u.Attributes) > mostAttributes {
		return errLargeUser
	}
	return nil
}

// settle checks a user as it was sent, and fills in what it leaves out.
func (u *user) settle(old *user) error {
	if err := u.checkSize(); err != nil {
		return err
	}
	spellings := map[string]bool{}
	for name := range u.Attributes {
		spellings[strings.ToLower(name)] = true
	}
	if len(spellings) < len(u.Attributes) {
		return badRequest("invalidSyntax", "an attribute is given twice, in different letter case")
	}
	for _, ours := range []string{"password", "id", "meta", "groups", "schemas"} {
		u.Attributes.set(ours, nil)
	}
	if u.name() == "" {
		return badRequest("invalidValue", "userName is required")
	}
	// Okta's PUT leaves externalId out.
	if u.subject() == "" {
		u.Attributes.set("externalId", old.Attributes.get("externalId"))
	}
	// Entra sends "False". Leaving it out must not reactivate anyone.
	active := cmp.Or(old.Attributes.text("active"), "true")
	if sent := u.Attributes.get("active"); sent != nil && sent.Kind() != 'n' {
		if active = strings.ToLower(scalar(sent)); active != "true" && active != "false" {
			return badRequest("invalidValue", "active must be true or false")
		}
	}
	u.Attributes.set("active", []byte(active))
	return nil
}

// saveUser stores a user with new attributes, and applies what follows for the
// person. Old has no attributes if the user is new.
func (c *call) saveUser(tx *store.Tx, old *user, attributes object) (*user, error) {
	u := &user{old.ID, maps.Clone(attributes), old.Groups, old.Meta}
	if err := u.settle(old); err != nil {
		return nil, err
	}
	if err := c.reindex(tx, old, u); err != nil {
		return nil, err
	}
	var signals []directory.Signal
	if old.subject() != "" && old.subject() != u.subject() {
		// This is another person. If the last one left, their name has been
		// given to someone new, who must not inherit their groups.
		var err error
		if signals, err = c.provision(tx, old, nil); err != nil {
			return nil, err
		}
		if !old.active() {
			c.leaveGroups(tx, u)
		}
	}
	regrouped, err := c.provision(tx, u, u.account())
	if err != nil {
		return nil, err
	}
	emails := u.emails()
	// Entra renames a user in the request that deactivates them.
	if !u.active() && old.subject() == u.subject() {
		emails = append(emails, old.emails()...)
	}
	if err := c.report(tx, u, emails, u.active(), append(signals, regrouped...)); err != nil {
		return nil, err
	}
	u.Meta.touch()
	return u, users.Put(tx, c.users.key(u.ID), u, time.Time{})
}

// provision does nothing for a user with no externalId, since only an immutable id may give access.
func (c *call) provision(tx *store.Tx, u *user, a *directory.Account) ([]directory.Signal, error) {
	if u.subject() == "" {
		return nil, nil
	}
	return c.directory.Provision(tx, c.provider.Name, u.subject(), a)
}

// report blocks the user's person or lifts that block, after any other signals.
func (c *call) report(tx *store.Tx, u *user, emails []string, active bool, signals []directory.Signal) error {
	s := directory.Signal{Action: directory.Leave, Who: directory.Who{Provider: c.provider.Name}, Restated: true}
	if u.subject() != "" {
		s.Who = directory.AtProvider(c.provider.Name, u.subject())
	}
	known, err := c.directory.People(tx, c.provider.Name, []string{u.subject()})
	if err != nil {
		return err
	}
	// Until a sign-in has borne externalId out, the person may be known under another id.
	if len(known) == 0 || known[0].Confirmed.IsZero() {
		s.Who.Emails = emails
	}
	if active {
		s.Action = directory.Return
	} else if s.Who.Nobody() {
		return badRequest("invalidValue", "the user has no externalId and no email, so nobody can be blocked; map externalId at the provider")
	}
	_, err = c.directory.Apply(tx, c.cause, append(signals, s)...)
	return err
}

// reindex moves a user's unique values and emails. Either user may have no attributes.
func (c *call) reindex(tx *store.Tx, old, u *user) error {
	for _, email := range old.Attributes.texts(path{attribute: "emails"}) {
		usersByEmail.Remove(tx, c.emailPrefix(email)+old.ID)
	}
	for _, email := range u.Attributes.texts(path{attribute: "emails"}) {
		usersByEmail.Add(tx, c.emailPrefix(email)+old.ID, time.Time{})
	}
	if c.provider.Type == "entra" && u.subject() != old.subject() && u.subject() != "" && uuid.Validate(u.subject()) != nil {
		tx.OnCommit(func() {
			c.directory.Logger.Warn("a SCIM user's externalId is not an object id, so their groups cannot reach them; map objectId to externalId in Entra", "idp", c.provider.Name, "user", old.ID)
		})
	}
	return errors.Join(
		c.users.reserve(tx, old.ID, "userName", old.name(), u.name()),
		c.users.reserve(tx, old.ID, "externalId", old.subject(), u.subject()),
	)
}

func (c *call) emailPrefix(email string) string {
	return c.users.key(strings.ToLower(strings.ToValidUTF8(email[:min(len(email), longestValue)], "")) + " ")
}

func (c *call) leaveGroups(tx *store.Tx, u *user) {
	for _, id := range u.Groups {
		memberships.Remove(tx, c.memberPrefix(id)+u.ID)
	}
	u.Groups = nil
}
