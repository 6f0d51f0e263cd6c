package demo

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/emas/emas/internal/keys"
	"github.com/emas/emas/internal/receipt"
	"github.com/emas/emas/internal/sandbox"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

func configureOffboarding(cfg *configv1.Config) {
	cfg.Webhooks = []*configv1.Webhook{{Name: "hr", Type: "standard", Secret: "whsec_" + base64.StdEncoding.EncodeToString(keys.NewSecret())}}
}

func (t *tour) offboardingSteps() []stop {
	return []stop{
		{"Revoked is not blocked: she signs in again", t.signInAgain},
		{"HR sends a signed webhook to say that she has left", t.terminate},
		{"Now she cannot sign in, though the identity provider still knows her", t.blocked},
		{"The receipt says which guards confirmed, and when", t.receipt},
	}
}

func (t *tour) signInAgain() (string, error) {
	_ = t.session.Close() // its token is dead
	return t.signIn()
}

func (t *tour) terminate() (string, error) {
	took, err := t.timeRefusal(t.tickets, "search_tickets", t.token.AccessToken, t.sendTermination)
	return "401 from the tickets server, " + took + " after the webhook was sent", err
}

func (t *tour) sendTermination() error {
	signer, err := standardwebhooks.NewWebhook(t.Config.Webhooks[0].Secret)
	if err != nil {
		return err
	}
	id, now := "msg_"+rand.Text(), time.Now()
	body := fmt.Sprintf(`{"type":"employee.terminated","timestamp":%q,"data":{"employee_number":%q}}`, now.Format(time.RFC3339), dana.EmployeeNumber)
	signature, err := signer.Sign(id, now, []byte(body))
	if err != nil {
		return err
	}
	reply, err := sandbox.Do(t.ctx, http.MethodPost, t.Issuer+"/webhooks/hr", body,
		"Webhook-Id", id, "Webhook-Timestamp", strconv.FormatInt(now.Unix(), 10), "Webhook-Signature", signature)
	return expect(http.StatusOK, reply, err)
}

func (t *tour) blocked() (string, error) {
	_, _, err := t.connect(t.wiki)
	if page, refused := errors.AsType[*sandbox.Page](err); !refused || page.Status != http.StatusForbidden {
		return "", errors.Join(errors.New("wanted a refusal page"), err)
	}
	return "403, and a page that says her access has been turned off", nil
}

func (t *tour) receipt() (string, error) {
	r, err := t.latestReceipt()
	for ; err == nil && !r.Final; r, err = t.latestReceipt() {
		time.Sleep(5 * time.Millisecond)
	}
	if err != nil {
		return "", err
	}
	var guards []string
	for _, server := range r.Servers {
		if server.State != receipt.Confirmed {
			return "", fmt.Errorf("%s is %s", server.Name, server.State)
		}
		for _, g := range server.Guards {
			guards = append(guards, fmt.Sprintf("%s after %.1f ms", g.Name, g.Confirmed.AsTime().Sub(r.Received.AsTime()).Seconds()*1000))
		}
	}
	return fmt.Sprintf("receipt %s, whose signature holds: %s from %s %s %s; confirmed by %s",
		r.Id, r.Event, r.Source, r.Effects[0].Action, r.Effects[0].Subject, strings.Join(guards, ", ")), nil
}

// latestReceipt returns what the signed form of Dana's latest receipt says.
func (t *tour) latestReceipt() (*adminv1.Receipt, error) {
	latest, err := t.Admin.ListReceipts(t.ctx, &adminv1.ListReceiptsRequest{User: dana.Email, PageSize: 1})
	if err != nil || len(latest.Receipts) == 0 {
		return nil, errors.Join(errors.New("there is no receipt"), err)
	}
	found, err := t.Admin.GetReceipt(t.ctx, &adminv1.GetReceiptRequest{Id: latest.Receipts[0].Id})
	if err != nil {
		return nil, err
	}
	published, err := t.Admin.GetReceiptKeys(t.ctx, &adminv1.GetReceiptKeysRequest{})
	if err != nil {
		return nil, err
	}
	return receipt.Verify(found.Signed, published.Jwks)
}
