package adminclient

import (
	"net/http"
	"net/http/httptest"
)

// InProcess returns a client that calls the admin listener's own handler with a
// person's token. It is authorized and audited like any caller from remoteAddr.
func InProcess(api http.Handler, token, remoteAddr string) *Client {
	return New("http://emas", token, handlerTransport{api, remoteAddr})
}

type handlerTransport struct {
	handler    http.Handler
	remoteAddr string
}

func (t handlerTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	r, w := r.Clone(r.Context()), httptest.NewRecorder()
	if r.RemoteAddr = t.remoteAddr; r.Body == nil {
		r.Body = http.NoBody
	}
	defer r.Body.Close()
	t.handler.ServeHTTP(w, r)
	return w.Result(), nil
}
