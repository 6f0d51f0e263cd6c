// Package backup copies a store to a file, and a file into an empty store of either kind.
//
// The file is gzipped JSON lines: a header, a line for each record and index
// member, and a trailer with a MAC of all the rest.
package backup

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/emas/emas/internal/registry"
	"github.com/emas/emas/internal/store"
)

const (
	format     = 1
	macPurpose = "backup"
	// maxLine fits the largest policy, which is in base64 twice over.
	maxLine = 64 << 20
)

type header struct {
	Format int       `json:"emas_backup"`
	Issuer string    `json:"issuer"`
	Taken  time.Time `json:"taken"`
	// Registry is from before the items were read, so the policy that it names is among them.
	Registry []byte `json:"registry"`
}

// A line is a [store.Item] or, if it has a MAC, the trailer.
type line struct {
	Index   string `json:"index,omitzero"`
	Name    []byte `json:"name,omitzero"` // which need not be UTF-8
	Value   []byte `json:"value,omitzero"`
	Expires int64  `json:"expires,omitzero"`
	MAC     string `json:"mac,omitzero"`
}

func writeLine[Line header | line](w io.Writer, l Line) error {
	text, err := json.Marshal(l)
	if err == nil {
		_, err = w.Write(append(text, '\n'))
	}
	return err
}

// Write streams a backup of a store that may be in use.
func Write(ctx context.Context, w io.Writer, s *store.Store, reg *registry.Registry, issuer string) error {
	taken := time.Now().UTC()
	state, err := reg.Current(ctx)
	if err != nil {
		return err
	}
	exported, err := state.Export()
	if err != nil {
		return err
	}
	zipped, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // the level is valid
	digest := sha256.New()
	out := io.MultiWriter(zipped, digest)
	if err := writeLine(out, header{format, issuer, taken, exported}); err != nil {
		return err
	}
	err = s.Dump(ctx, func(i store.Item) error {
		if i.Index == "" && i.Name == registry.RecordKey() {
			return nil
		}
		return writeLine(out, line{Index: i.Index, Name: []byte(i.Name), Value: i.Value, Expires: i.Expires})
	})
	if err != nil {
		return err
	}
	return cmp.Or(writeLine(zipped, line{MAC: state.Keys.MAC(macPurpose, hex.EncodeToString(digest.Sum(nil)))}), zipped.Close())
}

// A Summary describes a whole backup.
type Summary struct {
	Issuer string `json:"issuer"`
	// Taken is when the backup began. It has every change acknowledged before then.
	Taken time.Time `json:"taken"`
	Items int       `json:"items"`

	registry    []byte
	digest, mac string
}

// Inspect reads a backup to its end, and refuses one that is not whole. It needs no key.
func Inspect(file io.Reader) (*Summary, error) {
	return read(file, func(store.Item) error { return nil })
}

var (
	errNotABackup = errors.New("that is not a file that `emas backup` wrote")
	errDamaged    = errors.New("the backup is cut short or damaged")
)

func read(file io.Reader, each func(store.Item) error) (*Summary, error) {
	zipped, err := gzip.NewReader(file)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNotABackup, err)
	}
	lines, digest := bufio.NewScanner(zipped), sha256.New()
	lines.Buffer(make([]byte, 64<<10), maxLine)
	var h header
	if !lines.Scan() || json.Unmarshal(lines.Bytes(), &h) != nil || h.Format == 0 {
		if lines.Err() != nil {
			return nil, errDamaged
		}
		return nil, errNotABackup
	}
	if h.Format != format {
		return nil, fmt.Errorf("the backup is in format %d, which a newer emas wrote; upgrade this one", h.Format)
	}
	s := &Summary{Issuer: h.Issuer, Taken: h.Taken, registry: h.Registry}
	for s.mac == "" {
		digest.Write(lines.Bytes())
		digest.Write([]byte{'\n'})
		var l line
		if !lines.Scan() || json.Unmarshal(lines.Bytes(), &l) != nil {
			return nil, errDamaged
		}
		if s.mac = l.MAC; s.mac == "" {
			s.Items++
			if err := each(store.Item{Index: l.Index, Name: string(l.Name), Value: l.Value, Expires: l.Expires}); err != nil {
				return nil, err
			}
		}
	}
	if lines.Scan() || lines.Err() != nil { // gzip's checksum comes last
		return nil, errDamaged
	}
	s.digest = hex.EncodeToString(digest.Sum(nil))
	return s, nil
}
