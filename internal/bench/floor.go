package main

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"

	"github.com/emas/emas/metadata"
)

const floorName = "floor"

// The floor is net/http, a secret check and one ES256 signature, and for an
// assertion one RS256 verification. It is this program again, in another process.
var floor = entrant{floorName, func(ctx context.Context, _ *lab, s *server) error {
	file, err := writeRoster(s)
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	return s.launch(ctx, s.addr, self, "-floor", file)
}}

func serveFloor(rosterFile string) error {
	handler, err := newFloor(rosterFile)
	if err != nil {
		return err
	}
	return http.ListenAndServe(strings.TrimPrefix(handler.issuer, "http://"), handler)
}

type floorHandler struct {
	issuer  string
	key     *ecdsa.PrivateKey
	secrets map[string][sha256.Size]byte
	idp     *rsa.PublicKey
}

func newFloor(rosterFile string) (*floorHandler, error) {
	text, err := os.ReadFile(rosterFile)
	if err != nil {
		return nil, err
	}
	var r roster
	if err := json.Unmarshal(text, &r); err != nil {
		return nil, err
	}
	f := &floorHandler{issuer: r.Issuer, secrets: map[string][sha256.Size]byte{}}
	f.idp, _ = r.AssertionKey.Key.(*rsa.PublicKey)
	for _, c := range r.Confidential {
		f.secrets[c.ID] = sha256.Sum256([]byte(c.Secret))
	}
	f.key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	return f, err
}

func (f *floorHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	if r.URL.Path == metadata.JWKSPath {
		_ = json.MarshalWrite(w, jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: f.key.Public(), KeyID: floorName}}})
		return
	}
	id, secret, _ := r.BasicAuth()
	want, got := f.secrets[id], sha256.Sum256([]byte(secret))
	if subtle.ConstantTimeCompare(want[:], got[:]) != 1 || !f.verifies(r.PostFormValue("assertion")) {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	now, asked := time.Now().Unix(), r.PostFormValue("scope")
	token, err := f.sign(fmt.Appendf(nil, `{"iss":%q,"sub":%q,"client_id":%[2]q,"aud":%q,"scope":%q,"iat":%d,"exp":%d,"jti":%q}`,
		f.issuer, id, r.PostFormValue("resource"), asked, now, now+900, rand.Text()))
	if err != nil {
		w.WriteHeader(http.StatusInternalServerError)
		return
	}
	w.Header().Set("Cache-Control", "no-store")
	fmt.Fprintf(w, `{"access_token":"%s","token_type":"Bearer","expires_in":900,"scope":%q}`, token, asked)
}

// verifies checks the RS256 signature of an assertion, if there is one.
func (f *floorHandler) verifies(assertion string) bool {
	dot := strings.LastIndexByte(assertion, '.')
	if dot < 0 {
		return assertion == ""
	}
	digest := sha256.Sum256([]byte(assertion[:dot]))
	signature, err := base64.RawURLEncoding.DecodeString(assertion[dot+1:])
	return err == nil && rsa.VerifyPKCS1v15(f.idp, crypto.SHA256, digest[:], signature) == nil
}

var floorHeader = base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"ES256","typ":"at+jwt","kid":"`+floorName+`"}`)) + "."

func (f *floorHandler) sign(claims []byte) ([]byte, error) {
	token := base64.RawURLEncoding.AppendEncode(append(make([]byte, 0, 512), floorHeader...), claims)
	digest := sha256.Sum256(token)
	r, s, err := ecdsa.Sign(rand.Reader, f.key, digest[:])
	if err != nil {
		return nil, err
	}
	var signature [64]byte
	r.FillBytes(signature[:32])
	s.FillBytes(signature[32:])
	return base64.RawURLEncoding.AppendEncode(append(token, '.'), signature[:]), nil
}
