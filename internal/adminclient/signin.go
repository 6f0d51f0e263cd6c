package adminclient

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/oauth2"

	"github.com/emas/emas/internal/policy"
)

const signInTimeout = 10 * time.Minute

func (l *Login) resource() oauth2.AuthCodeOption {
	return oauth2.SetAuthURLParam("resource", l.Issuer+policy.AdminPath)
}

// InBrowser gets the login its tokens through a loopback redirect (RFC 8252).
// It calls open with the address at which the person signs in.
func (l *Login) InBrowser(ctx context.Context, open func(address string)) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	oauth, state, verifier := l.oauth(), rand.Text(), oauth2.GenerateVerifier()
	oauth.RedirectURL = "http://" + listener.Addr().String() + policy.CLICallback
	answers := make(chan url.Values, 1)
	server := &http.Server{ReadHeaderTimeout: 10 * time.Second, Handler: callback(state, answers)}
	go server.Serve(listener) //nolint:errcheck // it ends with Close
	defer server.Close()

	open(oauth.AuthCodeURL(state, oauth2.S256ChallengeOption(verifier), l.resource()))
	select {
	case <-ctx.Done():
		return errors.New("stopped waiting for the sign-in")
	case <-time.After(signInTimeout):
		return errors.New("nobody signed in within 10 minutes; with no browser on this machine, try --device")
	case answer := <-answers:
		if answer.Get("iss") != l.Issuer {
			return fmt.Errorf("the answer came from the issuer %q; give --issuer exactly as emas.yaml has it", answer.Get("iss"))
		} else if answer.Has("error") {
			return fmt.Errorf("%s: %s", answer.Get("error"), answer.Get("error_description"))
		}
		return l.take(oauth.Exchange(atIssuer(ctx), answer.Get("code"), oauth2.VerifierOption(verifier)))
	}
}

// callback passes on the first answer that has the state, once the browser has its page.
func callback(state string, answers chan<- url.Values) http.HandlerFunc {
	const page = "You can close this tab, and go back to the terminal.\n"
	return func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != policy.CLICallback || r.URL.Query().Get("state") != state {
			http.Error(w, "This is not the answer that emas login is waiting for.", http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Length", fmt.Sprint(len(page)))
		fmt.Fprint(w, page)
		_ = http.NewResponseController(w).Flush() // the answer counts even if the browser has gone
		select {
		case answers <- r.URL.Query():
		default:
		}
	}
}

// OnDevice gets the login its tokens with the device grant. It calls show with
// where the person goes, on any device, and the code that they must see there.
func (l *Login) OnDevice(ctx context.Context, show func(address, code string)) error {
	started, err := l.oauth().DeviceAuth(atIssuer(ctx), l.resource())
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok && refused.ErrorCode == "unauthorized_client" {
		return errors.New("the policy does not allow --device; an owner can add `admin: {device_login: true}` to it")
	} else if err != nil {
		return inWords(err)
	}
	show(started.VerificationURIComplete, started.UserCode)
	return l.take(l.oauth().DeviceAccessToken(atIssuer(ctx), started))
}
