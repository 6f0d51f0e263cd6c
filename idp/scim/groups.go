package scim

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"

	"github.com/emas/emas/internal/store"
)

// A group is a SCIM Group without its members.
type group struct {
	ID         string `json:"id"`
	Name       string `json:"displayName"`
	ExternalID string `json:"externalId,omitzero"`
	Meta       meta   `json:"meta"`
}

const groups store.Table[group] = "scim-group"

// names are what policy may call the group: Okta's claims use the first, and Entra's the second.
func (g *group) names() []string {
	return slices.DeleteFunc([]string{g.Name, g.ExternalID}, func(name string) bool { return name == "" })
}

type groupBody struct {
	Schemas []string `json:"schemas"`
	group
	Members []member `json:"members,omitzero"`
}

type member struct {
	Value string `json:"value"`
}

func (c *call) group(tx *store.Tx) (*group, error) {
	return groups.Get(tx, c.groups.key(c.r.PathValue("id")))
}

func (c *call) wantsMembers() bool {
	lists := func(parameter string) bool {
		return strings.Contains(strings.ToLower(c.r.URL.Query().Get(parameter)), "members")
	}
	return !lists("excludedAttributes") && (!c.r.URL.Query().Has("attributes") || lists("attributes"))
}

func (c *call) renderGroup(tx *store.Tx, g *group) (groupBody, error) {
	body := groupBody{Schemas: []string{groupSchema}, group: *g}
	if body.Meta = c.located(g.Meta, "Group", g.ID); !c.wantsMembers() {
		return body, nil
	}
	ids, err := c.members(tx, g.ID)
	body.Members = make([]member, len(ids))
	for i, id := range ids {
		body.Members[i].Value = id
	}
	return body, err
}

func (c *call) answerGroup(status int, g *group) error {
	body, err := c.renderGroup(c.view(), g)
	if err != nil {
		return err
	}
	if status == http.StatusCreated {
		c.w.Header().Set("Location", body.Meta.Location)
	}
	return answer(c, status, body)
}

func (c *call) getGroup() error {
	g, err := c.group(c.view())
	if err != nil {
		return err
	}
	return c.answerGroup(http.StatusOK, g)
}

func (c *call) listGroups() error {
	return list(c, c.groups, c.searchGroups, func(tx *store.Tx, ids []string) ([]groupBody, error) {
		page, err := groups.GetAll(tx, c.groups.keys(ids))
		bodies := make([]groupBody, len(page))
		for i := 0; i < len(page) && err == nil; i++ {
			bodies[i], err = c.renderGroup(tx, page[i])
		}
		return bodies, err
	})
}

// searchGroups returns the ids that every term finds.
func (c *call) searchGroups(tx *store.Tx, filter []comparison) (ids []string, err error) {
	for i, term := range filter {
		found, err := c.groupsWith(tx, term)
		if err != nil {
			return nil, err
		}
		if i == 0 {
			ids = found
		}
		ids = slices.DeleteFunc(ids, func(id string) bool { return !slices.Contains(found, id) })
	}
	existing, err := groups.GetAll(tx, c.groups.keys(ids))
	ids = nil
	for _, g := range existing {
		ids = append(ids, g.ID)
	}
	return ids, err
}

func (c *call) groupsWith(tx *store.Tx, term comparison) ([]string, error) {
	switch {
	case term.names("id"):
		return []string{term.value}, nil
	case term.names("displayName"):
		return c.groups.holder(tx, "displayName", term.value)
	case term.names("externalId"):
		return c.groups.holder(tx, "externalId", term.value)
	case term.names("members"):
		found, err := users.GetAll(tx, []string{c.users.key(term.value)})
		if len(found) == 0 {
			return nil, err
		}
		return found[0].Groups, err
	}
	return nil, badRequest("invalidFilter", "a filter of groups can compare only id, displayName, externalId and members")
}

// A groupChange is what one request asks of a group. What it leaves out stays.
type groupChange struct {
	name, externalID *string
	members          memberChange
}

func newGroupChange(steps []operation) (change groupChange, err error) {
	for _, step := range steps {
		value := scalar(step.value)
		if step.op == opRemove {
			value = ""
		}
		switch {
		case step.names("displayName"):
			change.name = &value
		case step.names("externalId"):
			change.externalID = &value
		case step.names("members"):
			if err := change.members.apply(step); err != nil {
				return change, err
			}
		}
	}
	return change, nil
}

// readGroup reads a whole group as a change.
func (c *call) readGroup() (groupChange, error) {
	body, err := read[struct {
		Name       jsontext.Value `json:"displayName"`
		ExternalID jsontext.Value `json:"externalId"`
		Members    jsontext.Value `json:"members"`
	}](c)
	if err != nil {
		return groupChange{}, err
	}
	steps := []operation{{opReplace, path{attribute: "displayName"}, body.Name}, {opReplace, path{attribute: "members"}, body.Members}}
	if scalar(body.ExternalID) != "" {
		steps = append(steps, operation{opReplace, path{attribute: "externalId"}, body.ExternalID})
	}
	return newGroupChange(steps)
}

// changeGroup applies a change to the group that load returns.
func (c *call) changeGroup(change groupChange, load func(*store.Tx) (*group, error)) (g *group, err error) {
	err = c.update(func(tx *store.Tx) error {
		old, err := load(tx)
		if err != nil {
			return err
		}
		g = &group{old.ID, *cmp.Or(change.name, &old.Name), *cmp.Or(change.externalID, &old.ExternalID), old.Meta}
		if g.Name == "" {
			return badRequest("invalidValue", "displayName is required")
		}
		// A retry may find its removals done, but not yet replicated. This write covers them.
		tx.Critical()
		g.Meta.touch()
		return errors.Join(c.rename(tx, old, g), groups.Put(tx, c.groups.key(g.ID), g, time.Time{}))
	})
	if err != nil {
		return nil, err
	}
	return g, c.changeMembers(g.ID, change.members)
}

// rename moves a group's names. Either group may have none.
func (c *call) rename(tx *store.Tx, old, g *group) error {
	return errors.Join(
		c.groups.reserve(tx, old.ID, "displayName", old.Name, g.Name),
		c.groups.reserve(tx, old.ID, "externalId", old.ExternalID, g.ExternalID),
		c.directory.NameGroup(tx, c.cause, c.provider.Name, old.ID, g.names()),
	)
}

func (c *call) createGroup() error {
	change, err := c.readGroup()
	if err != nil {
		return err
	}
	g, err := c.changeGroup(change, func(tx *store.Tx) (*group, error) {
		g := &group{ID: uuid.NewString()}
		return g, c.groups.add(tx, g.ID)
	})
	if err != nil {
		return err
	}
	return c.answerGroup(http.StatusCreated, g)
}

func (c *call) replaceGroup() error {
	change, err := c.readGroup()
	if err != nil {
		return err
	}
	g, err := c.changeGroup(change, c.group)
	if err != nil {
		return err
	}
	return c.answerGroup(http.StatusOK, g)
}

func (c *call) patchGroup() error {
	steps, err := c.readPatch()
	if err != nil {
		return err
	}
	change, err := newGroupChange(steps)
	if err != nil {
		return err
	}
	if _, err := c.changeGroup(change, c.group); err != nil {
		return err
	}
	c.w.WriteHeader(http.StatusNoContent) // the group itself could be megabytes
	return nil
}

// deleteGroup ends the group's access in one commit. Its members are tidied afterwards.
func (c *call) deleteGroup() error {
	err := c.delete(groups.Delete, c.groups, func(tx *store.Tx) error {
		g, err := c.group(tx)
		if err != nil {
			return err
		}
		return c.rename(tx, g, &group{})
	})
	if err != nil {
		return err
	}
	if err := c.changeMembers(c.r.PathValue("id"), memberChange{map[string]bool{}, true}); err != nil {
		c.directory.Logger.Warn("a deleted SCIM group gives no access, but some users still list it", "idp", c.provider.Name, "error", err)
	}
	return nil
}
