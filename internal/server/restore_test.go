package server_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/need"
	"github.com/emas/emas/internal/sandbox"
	"github.com/emas/emas/internal/server"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

// Each webhook writes a marker against repeats, a report, an index entry and a person, which Redis keeps far apart.
func TestWebhooksDuringABackupCanBeResent(t *testing.T) {
	t.Parallel()
	e := emastest.Start(t, emastest.Options{Redis: true, Configure: func(cfg *configv1.Config) {
		cfg.IdentityProviders[0].ScimToken = scimToken
		cfg.Webhooks = []*configv1.Webhook{{Name: "hr", Type: "bearer", Secret: hrSecret}}
	}})
	const people = 300
	post := func(path, secret, body string) {
		reply, err := sandbox.Do(t.Context(), http.MethodPost, e.Issuer+path, body, "Authorization", "Bearer "+secret, "Content-Type", "application/json")
		if err != nil || reply.Status >= http.StatusBadRequest {
			t.Errorf("%s got %v, %v", path, reply, err)
		}
	}
	email := func(n int) string { return fmt.Sprintf("p%d@acme.example", n) }
	sent := time.Now().Format(time.RFC3339)
	report := func(from, to int) {
		for n := from; n < to; n++ {
			post("/webhooks/hr", hrSecret, fmt.Sprintf(`{"type":"employee.terminated","id":"%d","timestamp":%q,"data":{"email":%q}}`, n, sent, email(n)))
		}
	}
	for n := range people {
		post("/idp/corp/scim/v2/Users", scimToken, fmt.Sprintf(`{"userName":%q,"externalId":"%d"}`, email(n), n))
	}
	report(0, people/3)
	reported := make(chan struct{})
	go func() {
		defer close(reported)
		report(people/3, people)
	}()
	var file bytes.Buffer
	stream, err := e.Admin.Backup(t.Context(), &adminv1.BackupRequest{})
	for err == nil && stream.Receive() {
		file.Write(stream.Msg().Data)
	}
	<-reported
	e.Must(err)
	e.Must(stream.Err())

	e.Must(e.Stop())
	e.Config.Redis.Addrs = []string{need.Redis(t).Addr}
	_, err = server.Restore(t.Context(), server.Options{Config: e.Config, Logger: slog.New(slog.DiscardHandler)}, bytes.NewReader(file.Bytes()), func(int, int) {})
	e.Must(err)
	e.Reconfigure(func(*configv1.Config) {})
	report(people/3, people)
	for n := range people {
		// Lifting a block needs its report, so this fails if either is missing.
		lifted, err := e.Admin.ReinstatePerson(t.Context(), &adminv1.ReinstatePersonRequest{User: email(n)})
		if err != nil || !strings.Contains(lifted.String(), "lifted") {
			t.Errorf("reinstating %s got %v, %v", email(n), lifted, err)
		}
	}
}
