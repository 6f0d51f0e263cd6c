package directory

import (
	"errors"
	"strings"

	"github.com/emas/emas/internal/registry"
	"github.com/emas/emas/internal/store"
)

// PersonAt returns the id of the person whose record has that key, if it is a person's.
func PersonAt(key string) (id string, ok bool) { return strings.CutPrefix(key, people.Key("")) }

// Restored mends people who have come from a backup. Guards may hold cutoffs
// newer than the backup, which would kill the new tokens of an old epoch.
func Restored(tx *store.Tx, ids []string) error {
	found, err := people.GetAll(tx, ids)
	for _, p := range found {
		p.Epoch = registry.Leap(p.Epoch)
		p.Floor = p.Epoch
		err = errors.Join(err, p.save(tx))
	}
	return err
}
