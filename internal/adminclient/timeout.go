package adminclient

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/emas/emas/proto/emas/admin/v1/adminv1connect"
)

// Each is just past the server's own limit, so no answer that it could still send is cut off.
const (
	longestCall   = 2*time.Minute + 30*time.Second
	longestBackup = time.Hour + 30*time.Second
)

var errTimeout = errors.New("the admin API took too long to answer; check its address and its log, and whether a change was made all the same")

// timeLimited gives up on a peer that does not answer, or stops halfway.
type timeLimited struct{ next http.RoundTripper }

func (t timeLimited) RoundTrip(r *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(r.Context())
	body := &limitedBody{ctx: ctx, cancel: cancel, timer: time.AfterFunc(longestCall, func() { cancel(errTimeout) })}
	response, err := t.next.RoundTrip(r.WithContext(ctx))
	if err != nil {
		defer body.release()
		return nil, body.explain(err)
	}
	if strings.HasSuffix(r.URL.Path, adminv1connect.CustodyServiceBackupProcedure) {
		body.timer.Reset(longestBackup)
	}
	body.ReadCloser, response.Body = response.Body, body
	return response, nil
}

// A limitedBody keeps its call's timer running until it is closed.
type limitedBody struct {
	io.ReadCloser
	ctx    context.Context
	cancel context.CancelCauseFunc
	timer  *time.Timer
}

func (b *limitedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	return n, b.explain(err)
}

func (b *limitedBody) Close() error {
	defer b.release()
	return b.ReadCloser.Close()
}

func (b *limitedBody) release() {
	b.timer.Stop()
	b.cancel(nil)
}

// explain is for HTTP/2, which says only that the call was cancelled.
func (b *limitedBody) explain(err error) error {
	if errors.Is(err, context.Canceled) && errors.Is(context.Cause(b.ctx), errTimeout) {
		return errTimeout
	}
	return err
}
