package scim

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/emas/emas/internal/directory"
	"github.com/emas/emas/internal/store"
)

// Members are a collection, a group's id, a slash and a user's id.
const memberships store.Index = "scim-member"

const (
	// Each commit holds this many members, so a large change never holds up a revocation for long.
	membersPerCommit = 250
	membersPerRead   = 10_000
)

func (c *call) memberPrefix(group string) string { return c.groups.key(group + "/") }

func (c *call) members(tx *store.Tx, group string) (ids []string, err error) {
	for prefix, after := c.memberPrefix(group), ""; ; after = prefix + ids[len(ids)-1] {
		page, err := memberships.Page(tx, prefix, after, membersPerRead)
		if ids = append(ids, trimPrefixes(page, prefix)...); err != nil || len(page) < membersPerRead {
			return ids, err
		}
	}
}

// A memberChange is the sum of a request's changes to a group's members.
type memberChange struct {
	member map[string]bool // by user's id
	only   bool            // those who are not named leave
}

var errMembers = badRequest("invalidValue", `members must be a list like [{"value": "ID"}]`)

func (m *memberChange) apply(step operation) error {
	if m.member == nil {
		m.member = map[string]bool{}
	}
	switch {
	case step.where != "" && step.op == opRemove && strings.EqualFold(step.where, "value") && step.sub == "":
		m.member[step.is] = false
		return nil
	case step.where != "" || step.sub != "":
		return badRequest("invalidPath", `the only path within members is members[value eq "ID"], to remove`)
	// By RFC 7644, a remove with no filter empties the group. Entra means only those in its value.
	case step.op == opReplace, step.op == opRemove && step.value == nil:
		m.only = true
		clear(m.member)
	}
	return m.set(step.value, step.op != opRemove)
}

func (m *memberChange) set(list jsontext.Value, member bool) error {
	for _, item := range listOf(list) {
		id := objectOf(item).text("value")
		if id == "" || len(id) > longestValue {
			return errMembers
		}
		m.member[id] = member
	}
	return nil
}

// changeMembers takes members away before it adds any. If it fails part way, the same request finishes the job.
func (c *call) changeMembers(group string, change memberChange) error {
	if change.only {
		current, err := c.members(c.view(), group)
		if err != nil {
			return err
		}
		for _, id := range current {
			if change.member[id] {
				delete(change.member, id)
			} else {
				change.member[id] = false
			}
		}
	}
	var leaving, joining []string
	for _, id := range slices.Sorted(maps.Keys(change.member)) {
		if change.member[id] {
			joining = append(joining, id)
		} else {
			leaving = append(leaving, id)
		}
	}
	if err := c.setMembership(group, leaving, false); err != nil {
		return err
	}
	return c.setMembership(group, joining, true)
}

func (c *call) setMembership(group string, ids []string, member bool) error {
	for some := range slices.Chunk(ids, membersPerCommit) {
		err := c.update(func(tx *store.Tx) error {
			if member {
				if _, err := groups.Get(tx, c.groups.key(group)); err != nil {
					return err // it has been deleted meanwhile
				}
			}
			return c.moveUsers(tx, group, some, member)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// moveUsers passes over ids that are no user's, such as those of nested groups.
func (c *call) moveUsers(tx *store.Tx, group string, ids []string, member bool) error {
	found, err := users.GetAll(tx, c.users.keys(ids))
	if err != nil {
		return err
	}
	found = slices.DeleteFunc(found, func(u *user) bool { return slices.Contains(u.Groups, group) == member })
	subjects := make([]string, len(found))
	for i, u := range found {
		subjects[i] = u.subject()
	}
	if _, err := c.directory.People(tx, c.provider.Name, subjects); err != nil { // in one round trip
		return err
	}
	var signals []directory.Signal
	for _, u := range found {
		if entry := c.memberPrefix(group) + u.ID; member {
			u.Groups = append(u.Groups, group)
			memberships.Add(tx, entry, time.Time{})
		} else {
			u.Groups = slices.DeleteFunc(u.Groups, func(id string) bool { return id == group })
			memberships.Remove(tx, entry)
		}
		regrouped, err := c.provision(tx, u, u.account())
		if err := errors.Join(err, users.Put(tx, c.users.key(u.ID), u, time.Time{})); err != nil {
			return err
		}
		signals = append(signals, regrouped...)
	}
	_, err = c.directory.Apply(tx, c.cause, signals...)
	return err
}
