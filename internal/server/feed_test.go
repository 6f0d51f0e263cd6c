package server_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"connectrpc.com/connect"

	"github.com/emas/emas/internal/emastest"
	feedv1 "github.com/emas/emas/proto/emas/feed/v1"
	"github.com/emas/emas/proto/emas/feed/v1/feedv1connect"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// watch opens the feed of tickets, reads its first message and then reads no more.
func watch(t *testing.T, e *emastest.Env) {
	t.Helper()
	transport := &http.Transport{DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return conn, conn.(*net.TCPConn).SetReadBuffer(4096)
	}}
	ctx, call := connect.NewClientContext(t.Context())
	call.RequestHeader().Set("Authorization", emastest.Basic(strings.ReplaceAll(e.Tickets.Credential.ClientId, ":", "%3A"), e.Tickets.Credential.ClientSecret))
	stream, err := feedv1connect.NewFeedServiceClient(&http.Client{Transport: transport}, e.Issuer).Watch(ctx, &feedv1.WatchRequest{})
	if e.Must(err); !stream.Receive() {
		t.Fatal(stream.Err())
	}
}

func TestASlowGuardHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	e := emastest.Start(t, emastest.Options{})
	tokens := e.Flow(emastest.Dana).Tokens()
	watch(t, e)
	// Each change sends the rules again, until they are more than the slow guard's socket can buffer.
	for change := range 12 {
		e.EditPolicy(func(p *policyv1.Policy) {
			scope := p.Servers[0].Scopes[2]
			scope.Tools = nil
			for i := range 4000 {
				scope.Tools = append(scope.Tools, fmt.Sprintf("tool_%d_%0110d", change, i))
			}
		})
	}
	tokens = e.OK(e.Refresh(tokens.RefreshToken))
	e.Works(tokens.AccessToken)
	e.Revoke(emastest.Dana)
	e.Dies(tokens.AccessToken)
}
