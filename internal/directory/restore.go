package directory

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/emas/emas/internal/registry"
	"github.com/emas/emas/internal/store"
)

// PersonAt returns the id of the person whose record has that key, if it is a person's.
func PersonAt(key string) (id string, ok bool) { return strings.CutPrefix(key, people.Key("")) }

// Restored mends people who have come from a backup. Guards may hold cutoffs
// newer than the backup, which would kill the new tokens of an old epoch. And a
// backup of Redis can have a person without the labels that a leaver is found by.
func Restored(tx *store.Tx, ids []string) error {
	found, err := people.GetAll(tx, ids)
	if err != nil {
		return err
	}
	var filed []string
	for _, p := range found {
		filed = append(filed, p.labels()...)
	}
	if _, _, err := filedUnder(tx, filed); err != nil { // in a few round trips
		return err
	}
	for _, p := range found {
		p.Epoch = registry.Leap(p.Epoch)
		p.Floor = p.Epoch
		byEmail.Add(tx, p.indexEntry(), time.Time{})
		for _, id := range p.labels() {
			err := editLabel(tx, id, func(l *label) {
				if !slices.Contains(l.People, p.ID) {
					l.People = append(l.People, p.ID)
				}
			})
			if err != nil {
				return err
			}
		}
		if err := errors.Join(p.regainBlocks(tx), p.save(tx)); err != nil {
			return err
		}
	}
	return nil
}
