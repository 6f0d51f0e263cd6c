// Package privatefile writes files that hold a secret.
package privatefile

import (
	"errors"
	"os"
	"path/filepath"
)

// Replace puts data in a file that only its owner may read. A reader sees the
// old contents or the new, never a part.
func Replace(file string, data []byte) error { return write(file, data, os.Rename) }

// Create is Replace, but fails with [os.ErrExist] if the file is there.
func Create(file string, data []byte) error { return write(file, data, os.Link) }

func write(file string, data []byte, place func(draft, file string) error) error {
	draft, err := os.CreateTemp(filepath.Dir(file), ".draft-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.Write(data)
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return place(draft.Name(), file)
}
