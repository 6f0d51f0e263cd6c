package receipt

import (
	"bytes"
	"compress/flate"
	"encoding/base64"
	"errors"
	"io"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/emas/emas/internal/store"
)

// A packed is the signed form of a sealed receipt. It has a line for every server and
// guard, and is kept for months, so it is deflated and is apart from what lists read.
type packed struct {
	Header    string `json:"header"`
	Payload   []byte `json:"payload"`
	Signature string `json:"signature"`
}

const sealed store.Table[packed] = "receipt-sealed"

// seal stores the signed form of a final receipt, and abridges its record.
func (b Book) seal(tx *store.Tx, s *status, payload []byte, signed string) error {
	var deflated bytes.Buffer
	w, _ := flate.NewWriter(&deflated, flate.DefaultCompression) // the level is valid
	_, writeErr := w.Write(payload)
	short, err := proto.Marshal(abridged(s.receipt))
	if err := errors.Join(writeErr, w.Close(), err); err != nil {
		return err
	}
	rec := &record{Receipt: short, Edition: s.edition, Abridged: true}
	for _, server := range s.receipt.Servers {
		rec.States = append(rec.States, byte(slices.Index(serverStates, server.State)))
	}
	parts, id, expires := strings.Split(signed, "."), s.receipt.Id, b.expiry(s.receipt)
	return errors.Join(records.Put(tx, id, rec, expires), sealed.Put(tx, id, &packed{parts[0], deflated.Bytes(), parts[2]}, expires))
}

// unseal reads a receipt from our own store, so it does not verify it.
func unseal(tx *store.Tx, id string) (*status, error) {
	p, err := sealed.Get(tx, id)
	if err != nil {
		return nil, err
	}
	payload, err := io.ReadAll(flate.NewReader(bytes.NewReader(p.Payload)))
	if err != nil {
		return nil, err
	}
	r, err := decode(payload)
	return &status{receipt: r, sealed: p.Header + "." + base64.RawURLEncoding.EncodeToString(payload) + "." + p.Signature}, err
}
