package server

import (
	"net/http"
	"net/http/httptest"
	"testing"
)

func FuzzForwardedFor(f *testing.F) {
	f.Add("10.0.0.2, [2001:db8::1%eth0]:80")
	f.Add(",,")
	f.Fuzz(func(t *testing.T, claimed string) {
		// A stranger connects directly, and then through a proxy that adds their address.
		for peer, header := range map[string]string{"192.0.2.7:0": claimed, "10.0.0.1:0": claimed + ", 192.0.2.7"} {
			request := httptest.NewRequest(http.MethodGet, "/", nil)
			request.RemoteAddr, request.Header["X-Forwarded-For"] = peer, []string{header}
			behindProxies([]string{"10.0.0.0/8"}, http.NotFoundHandler()).ServeHTTP(httptest.NewRecorder(), request)
			if request.RemoteAddr != "192.0.2.7:0" {
				t.Errorf("%q made the caller %s", header, request.RemoteAddr)
			}
		}
	})
}
