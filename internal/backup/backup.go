// Package backup copies a store to a file, and a file into an empty store of either kind.
//
// The file is gzipped JSON lines: a header, a line for each record and index
// member, and a trailer with a MAC of all the rest.
package backup

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/klauspost/compress/gzip"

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
	if _, err := reg.Current(ctx); err != nil { // a store that has lost data is not worth copying
		return err
	}
	zipped, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // the level is valid
	digest := sha256.New()
	out := io.MultiWriter(zipped, digest)
	if err := writeLine(out, header{format, issuer, taken}); err != nil {
		return err
	}
	var stored []byte
	err := s.Dump(ctx, func(i store.Item) error {
		if isRegistry(i) {
			stored = slices.Clone(i.Value)
		}
		return writeLine(out, line{Index: i.Index, Name: []byte(i.Name), Value: i.Value, Expires: i.Expires})
	})
	if err != nil {
		return err
	}
	ring, err := reg.KeysIn(stored) // which may have been replaced since
	if err != nil {
		return err
	}
	return cmp.Or(writeLine(zipped, line{MAC: ring.MAC(macPurpose, hex.EncodeToString(digest.Sum(nil)))}), zipped.Close())
}

func isRegistry(i store.Item) bool { return i.Index == "" && i.Name == registry.RecordKey() }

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
	s := &Summary{Issuer: h.Issuer, Taken: h.Taken}
	for s.mac == "" {
		digest.Write(lines.Bytes())
		digest.Write([]byte{'\n'})
		var l line
		if !lines.Scan() || json.Unmarshal(lines.Bytes(), &l) != nil {
			return nil, errDamaged
		}
		item := store.Item{Index: l.Index, Name: string(l.Name), Value: l.Value, Expires: l.Expires}
		switch s.mac = l.MAC; {
		case s.mac != "":
			if item.Name != "" { // the MAC does not cover its own line
				return nil, errDamaged
			}
		case isRegistry(item):
			s.registry = item.Value
		default:
			s.Items++
			if err := each(item); err != nil {
				return nil, err
			}
		}
	}
	if lines.Scan() || lines.Err() != nil || s.registry == nil { // gzip's checksum comes last
		return nil, errDamaged
	}
	s.digest = hex.EncodeToString(digest.Sum(nil))
	return s, nil
}
