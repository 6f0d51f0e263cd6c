package adminclient

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"connectrpc.com/connect"

	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	"github.com/emas/emas/proto/emas/admin/v1/adminv1connect"
)

// pipes is a listener in memory, over which time can be faked.
type pipes chan net.Conn

func (p pipes) Addr() net.Addr { return &net.TCPAddr{} }
func (p pipes) Close() error   { close(p); return nil }

func (p pipes) Accept() (net.Conn, error) {
	if conn, open := <-p; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (p pipes) dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	p <- far
	return near, nil
}

// A slowPeer waits before it begins an answer, and again before it ends a backup.
type slowPeer struct{ begin, end time.Duration }

func (p slowPeer) serve(t *testing.T, http2 bool) *Client {
	wait := func(d time.Duration) {
		select {
		case <-time.After(d):
		case <-t.Context().Done():
		}
	}
	const rows, backup = adminv1connect.OffboardingServiceOffboardRowsProcedure, adminv1connect.CustodyServiceBackupProcedure
	mux := http.NewServeMux()
	mux.Handle(rows, connect.NewUnaryHandlerSimple(rows, func(context.Context, *adminv1.OffboardRowsRequest) (*adminv1.OffboardRowsResponse, error) {
		wait(p.begin)
		return &adminv1.OffboardRowsResponse{}, nil
	}))
	mux.Handle(backup, connect.NewServerStreamHandlerSimple(backup, func(_ context.Context, _ *adminv1.BackupRequest, s *connect.ServerStream[adminv1.BackupResponse]) error {
		wait(p.begin)
		err := s.Send(nil)
		wait(p.end)
		return err
	}))
	protocols, listener := &http.Protocols{}, make(pipes)
	protocols.SetHTTP1(!http2)
	protocols.SetUnencryptedHTTP2(http2)
	server := &http.Server{Handler: mux, Protocols: protocols}
	go func() { _ = server.Serve(listener) }() // it ends with the test
	t.Cleanup(func() { server.Close() })
	return New("http://127.0.0.1", "token", &http.Transport{DialContext: listener.dial, Protocols: protocols})
}

func TestSlowWorkEndsButSilenceFails(t *testing.T) {
	const never = 24 * time.Hour
	offboard := func(ctx context.Context, api *Client) error {
		_, err := api.OffboardRows(ctx, &adminv1.OffboardRowsRequest{})
		return err
	}
	backUp := func(ctx context.Context, api *Client) error {
		stream, err := api.Backup(ctx, &adminv1.BackupRequest{})
		if err != nil {
			return err
		}
		defer stream.Close()
		stream.Receive()
		return stream.Err()
	}
	for name, c := range map[string]struct {
		call  func(context.Context, *Client) error
		peer  slowPeer
		takes time.Duration
		want  error
	}{
		"a large file":               {offboard, slowPeer{begin: 2 * time.Minute}, 2 * time.Minute, nil},
		"a silent peer":              {offboard, slowPeer{begin: never}, longestCall, errTimeout},
		"a long backup":              {backUp, slowPeer{end: time.Hour}, time.Hour, nil},
		"a backup that never begins": {backUp, slowPeer{begin: never}, longestCall, errTimeout},
		"a backup that never ends":   {backUp, slowPeer{end: never}, longestBackup, errTimeout},
	} {
		for _, http2 := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, HTTP2 %t", name, http2), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					began := time.Now()
					if err := c.call(t.Context(), c.peer.serve(t, http2)); !errors.Is(err, c.want) || time.Since(began).Round(time.Second) != c.takes {
						t.Errorf("got %v after %v", err, time.Since(began))
					}
				})
			})
		}
	}
}
