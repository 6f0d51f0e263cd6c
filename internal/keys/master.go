package keys

import (
	"encoding/base64"
	"errors"
	"strings"
)

// ErrNoNextMaster means that there is no master key to rotate to.
var ErrNoNextMaster = errors.New("there is no keys.next_master_key; set it on every replica, restart them, and try again")

// A Master is the key that seals the ring and, during a rotation, the next one.
type Master struct {
	current, next *Sealer
}

// ParseMaster reads a master key in base64.
func ParseMaster(text string) (*Master, error) {
	secret, err := base64.StdEncoding.DecodeString(strings.TrimSpace(text))
	if err != nil || len(secret) != 32 {
		return nil, errors.New("the master key is not 32 bytes in base64")
	}
	current, err := newSealer(secret)
	return &Master{current: current}, err
}

// WithNext returns a master that also opens what next has sealed.
func (m *Master) WithNext(next *Master) *Master { return &Master{m.current, next.current} }

const ringPurpose = "key ring"

func (m *Master) open(sealed []byte) (plain []byte, underNext bool, err error) {
	plain, err = m.current.Open(ringPurpose, sealed)
	if underNext = err != nil && m.next != nil; underNext {
		plain, err = m.next.Open(ringPurpose, sealed)
	}
	if err != nil {
		return nil, false, errors.New("the master key is not the one that this data is sealed under; put the right one in master_key, or in master.key in data_dir")
	}
	return plain, underNext, nil
}

func (m *Master) seal(plain []byte, underNext bool) ([]byte, error) {
	switch {
	case !underNext:
		return m.current.Seal(ringPurpose, plain), nil
	case m.next == nil:
		return nil, ErrNoNextMaster
	}
	return m.next.Seal(ringPurpose, plain), nil
}
