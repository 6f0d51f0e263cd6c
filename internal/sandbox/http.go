package sandbox

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/go-json-experiment/json"
)

// A Reply is an HTTP response, read whole. Its other fields are those of a
// JSON body, if it has them.
type Reply struct {
	Status int         `json:"-"`
	Header http.Header `json:"-"`
	Body   string      `json:"-"`

	AccessToken  string `json:"access_token"`
	TokenType    string `json:"token_type"`
	RefreshToken string `json:"refresh_token"`
	IDToken      string `json:"id_token"`
	Scope        string `json:"scope"`
	ExpiresIn    int    `json:"expires_in"`
	Active       bool   `json:"active"`
	Error        string `json:"error"`
	Description  string `json:"error_description"`
	Ref          string `json:"ref"`
}

func (r *Reply) String() string { return fmt.Sprintf("HTTP %d %.500s", r.Status, r.Body) }

// Enough idle connections that racing callers reuse theirs.
var plainClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}

// Do sends a request with the given header names and values.
func Do(ctx context.Context, method, address, body string, header ...string) (*Reply, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	response, err := plainClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	reply := &Reply{Status: response.StatusCode, Header: response.Header, Body: string(text)}
	_ = json.Unmarshal(text, reply) // not every body is OAuth's
	return reply, err
}

// PostForm posts to an OAuth endpoint.
func PostForm(ctx context.Context, address string, form url.Values, header ...string) (*Reply, error) {
	return Do(ctx, http.MethodPost, address, form.Encode(), append([]string{"Content-Type", "application/x-www-form-urlencoded"}, header...)...)
}

// CallWith calls a tool with a given token, as a client that will not sign in again.
func CallWith(ctx context.Context, serverURL, tool, token string) (*Reply, error) {
	body := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":{}}}`, tool)
	return Do(ctx, http.MethodPost, serverURL, body, "Authorization", "Bearer "+token,
		"Content-Type", "application/json", "Accept", "application/json, text/event-stream", "Mcp-Protocol-Version", "2025-11-25")
}
