package scim

import (
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/emas/emas/internal/store"
)

func (c *call) user(tx *store.Tx) (*user, error) {
	return users.Get(tx, c.users.key(c.r.PathValue("id")))
}

func (c *call) renderUser(u *user) object {
	body, schemas := maps.Clone(u.Attributes), []string{userSchema}
	for _, name := range slices.Sorted(maps.Keys(body)) {
		if strings.HasPrefix(name, "urn:") {
			schemas = append(schemas, name)
		}
	}
	body["schemas"], body["id"], body["meta"] = encode(schemas), encode(u.ID), encode(c.located(u.Meta, "User", u.ID))
	return body
}

func (c *call) getUser() error {
	u, err := c.user(c.view())
	if err != nil {
		return err
	}
	return answer(c, http.StatusOK, c.renderUser(u))
}

func (c *call) listUsers() error {
	return list(c, c.users, c.searchUsers, func(tx *store.Tx, ids []string) (bodies []object, err error) {
		page, err := users.GetAll(tx, c.users.keys(ids))
		for _, u := range page {
			bodies = append(bodies, c.renderUser(u))
		}
		return bodies, err
	})
}

func (c *call) searchUsers(tx *store.Tx, filter []comparison) (ids []string, err error) {
	if ids, err = c.candidateUsers(tx, filter); err != nil {
		return nil, err
	}
	candidates, err := users.GetAll(tx, c.users.keys(ids))
	ids = nil
	for _, u := range candidates {
		body := c.renderUser(u)
		if !slices.ContainsFunc(filter, func(term comparison) bool { return !term.holds(body) }) {
			ids = append(ids, u.ID)
		}
	}
	return ids, err
}

func (term comparison) holds(o object) bool {
	return slices.ContainsFunc(o.texts(term.path), func(text string) bool { return strings.EqualFold(text, term.value) })
}

func (c *call) candidateUsers(tx *store.Tx, filter []comparison) ([]string, error) {
	for _, term := range filter {
		switch {
		case term.names("id"):
			return []string{term.value}, nil
		case term.names("userName"):
			return c.users.holder(tx, "userName", term.value)
		case term.names("externalId"):
			return c.users.holder(tx, "externalId", term.value)
		case term.names("emails") && (term.sub == "" || strings.EqualFold(term.sub, "value")):
			members, err := usersByEmail.Page(tx, c.emailPrefix(term.value), "", longestPage)
			return trimPrefixes(members, c.emailPrefix(term.value)), err
		}
	}
	return nil, badRequest("invalidFilter", "a filter of users must compare id, userName, externalId or an email")
}

func (c *call) createUser() error {
	attributes, err := read[object](c)
	if err != nil {
		return err
	}
	var u *user
	err = c.update(func(tx *store.Tx) error {
		if u, err = c.saveUser(tx, &user{ID: uuid.NewString()}, attributes); err != nil {
			return err
		}
		return c.users.add(tx, u.ID)
	})
	if err != nil {
		return err
	}
	c.w.Header().Set("Location", c.located(u.Meta, "User", u.ID).Location)
	return answer(c, http.StatusCreated, c.renderUser(u))
}

func (c *call) replaceUser() error {
	attributes, err := read[object](c)
	if err != nil {
		return err
	}
	return c.changeUser(func(*user) (object, error) { return attributes, nil })
}

func (c *call) patchUser() error {
	steps, err := c.readPatch()
	if err != nil {
		return err
	}
	if len(steps) > mostAttributes {
		return badRequest("tooMany", "a PATCH of a user may have at most 200 operations")
	}
	return c.changeUser(func(old *user) (object, error) {
		u := &user{Attributes: maps.Clone(old.Attributes)}
		for _, step := range steps {
			if len(step.value) > largestUser {
				return nil, errLargeUser
			}
			u.Attributes.apply(step)
			if err := u.checkSize(); err != nil {
				return nil, err
			}
		}
		return u.Attributes, nil
	})
}

func (c *call) changeUser(change func(old *user) (object, error)) error {
	var u *user
	err := c.update(func(tx *store.Tx) error {
		old, err := c.user(tx)
		if err != nil {
			return err
		}
		attributes, err := change(old)
		if err == nil {
			u, err = c.saveUser(tx, old, attributes)
		}
		return err
	})
	if err != nil {
		return err
	}
	return answer(c, http.StatusOK, c.renderUser(u))
}

// deleteUser leaves the person blocked, until the same externalId is provisioned again.
func (c *call) deleteUser() error {
	return c.delete(users.Delete, c.users, func(tx *store.Tx) error {
		u, err := c.user(tx)
		if err != nil {
			return err
		}
		c.leaveGroups(tx, u)
		signals, err := c.provision(tx, u, nil)
		if err != nil {
			return err
		}
		return errors.Join(c.report(tx, u, u.emails(), false, signals), c.reindex(tx, u, &user{}))
	})
}

// delete removes the resource that the request names, once unlink has undone its effects.
func (c *call) delete(drop func(*store.Tx, string), from collection, unlink func(*store.Tx) error) error {
	id, missing := c.r.PathValue("id"), false
	err := c.update(func(tx *store.Tx) error {
		err := unlink(tx)
		if missing = errors.Is(err, store.ErrNotFound); err != nil && !missing {
			return err
		}
		// Also if it is gone already, since that may not have been replicated.
		tx.Critical()
		if drop(tx, from.key(id[:min(len(id), longestValue)])); missing {
			return nil
		}
		return from.remove(tx, id)
	})
	switch {
	case err != nil:
		return err
	case missing:
		return errNotFound
	}
	c.w.WriteHeader(http.StatusNoContent)
	return nil
}
