package main

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strconv"

	"github.com/emas/emas/idp/idptest"
	"github.com/emas/emas/internal/bench/crowd"
	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/sandbox"
	"github.com/emas/emas/internal/yamlfile"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

// deploy starts the standard test deployment, and writes an emas.yaml that leads to it.
func (s *script) deploy([]string) error {
	s.env = emastest.Start(s.t, emastest.Options{})
	s.Setenv("ISSUER", s.env.Issuer)
	s.Setenv("WEB", s.env.Web.URL)
	s.Setenv("AGENT", s.env.AgentID)
	s.Setenv("TICKETS", s.env.Tickets.URL)
	text, err := yamlfile.Encode(s.env.Config)
	s.Check(err)
	return os.WriteFile(s.MkAbs("emas.yaml"), text, 0o600)
}

// crowd adds 1,200 people, with five grants each.
func (s *script) crowd([]string) error {
	ctx := s.t.Context()
	return errors.Join(s.env.Stop(), crowd.Size{People: 1200, Servers: 2}.Fill(ctx, s.env.Config), s.env.Resume(ctx))
}

// account adds someone to the support team at the identity provider.
func (s *script) account(args []string) error {
	name, err := strconv.Unquote(args[2])
	s.Check(err)
	s.env.IdP.PutUser(idptest.User{Subject: args[0], Email: args[1], Name: name, Groups: emastest.Dana.Groups})
	return nil
}

// publish serves a client's document.
func (s *script) publish(args []string) error {
	s.env.Web.Publish(args[0], fmt.Sprintf(`{"client_id": %q, "client_name": "Editor", "redirect_uris": [%q], "token_endpoint_auth_method": "none"}`, args[0], args[1]))
	return nil
}

// signIn sets $TOKEN to an access token for tickets, or else $REF to the refusal's reference.
func (s *script) signIn(args []string) error {
	flow := s.env.Flow(idptest.User{Subject: args[0]}, "client_id", args[1])
	back, err := flow.Browser.Authorize(s.t.Context(), flow.URL())
	if page, refused := errors.AsType[*sandbox.Page](err); refused {
		s.Setenv("REF", page.Text("ref"))
		return page
	}
	s.Check(err)
	s.Setenv("TOKEN", s.env.OK(s.env.Token(flow.Redemption(back.Query().Get("code")))).AccessToken)
	return nil
}

// browse opens a URL in a browser, and signs in if it is asked to.
func (s *script) browse(args []string) error {
	_, err := sandbox.NewBrowser(args[0]).Open(s.t.Context(), args[1])
	return err
}

// workload has a client authenticate with a platform's JWT, and writes one to a file.
func (s *script) workload(args []string) error {
	return os.WriteFile(s.MkAbs(args[1]), []byte(s.env.MakeWorkload(args[0])+"\n"), 0o600)
}

const webhookSecret = "what the HR system sends as its token"

// webhook adds one of the type bearer.
func (s *script) webhook(args []string) error {
	s.env.Reconfigure(func(cfg *configv1.Config) {
		cfg.Webhooks = []*configv1.Webhook{{Name: args[0], Type: "bearer", Secret: webhookSecret}}
	})
	return nil
}

func (s *script) active(args []string) error {
	if !s.env.Active(args[0]) {
		return errors.New("the token is inactive")
	}
	return nil
}

// post sends a form, prints the answer, and fails unless it is HTTP 200.
func (s *script) post(args []string) error {
	form, err := url.ParseQuery(args[1])
	s.Check(err)
	reply, err := sandbox.PostForm(s.t.Context(), args[0], form)
	s.Check(err)
	if fmt.Fprintln(s.Stdout(), reply.Body); reply.Status != http.StatusOK {
		return errors.New(reply.String())
	}
	return nil
}
