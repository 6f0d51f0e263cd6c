package sandbox

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/auth/extauth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"github.com/emas/emas/authz/guard"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

// An MCPServer is a sample server made with the official SDK. Each tool
// answers with its own name and the caller's.
type MCPServer struct {
	Name string
	URL  string // its resource
	// Credential is its guard's, once it is served.
	Credential *adminv1.CreateServerCredentialResponse

	sandbox  *Sandbox
	listener net.Listener
	tools    []string
}

// AddMCPServer reserves an address for a server. Put its URL in the policy, then call Serve.
func (s *Sandbox) AddMCPServer(name string, tools ...string) (*MCPServer, error) {
	l, err := listen()
	if err != nil {
		return nil, err
	}
	s.closers = append(s.closers, func() { _ = l.Close() })
	return &MCPServer{Name: name, URL: "http://" + l.Addr().String() + "/mcp", sandbox: s, listener: l, tools: tools}, nil
}

// Serve gets the server a credential, and starts it behind a guard.
func (m *MCPServer) Serve(ctx context.Context) (err error) {
	s := m.sandbox
	m.Credential, err = s.Admin.CreateServerCredential(ctx, &adminv1.CreateServerCredentialRequest{Name: m.Name})
	if err != nil {
		return err
	}
	g, err := guard.New(guard.Config{
		Issuer: s.Issuer, ClientID: m.Credential.ClientId, ClientSecret: m.Credential.ClientSecret, Name: m.Name + "-1", Logger: s.options.Logger,
	})
	if err != nil {
		return err
	}
	server := &http.Server{Handler: g.Wrap(m.handler()), ReadHeaderTimeout: time.Minute}
	s.closers = append(s.closers, func() {
		g.Close()
		_ = server.Close()
	})
	go func() { _ = server.Serve(m.listener) }()
	return g.Ready(ctx)
}

func (m *MCPServer) handler() http.Handler {
	server := mcp.NewServer(&mcp.Implementation{Name: m.Name, Version: "1.0.0"}, nil)
	for _, name := range m.tools {
		mcp.AddTool(server, &mcp.Tool{Name: name, Description: "A sample tool."},
			func(_ context.Context, call *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, struct{}, error) {
				caller := guard.CallerFrom(call.Extra.Header)
				if caller.Email == "" {
					caller.Email = caller.Subject
				}
				return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: name + " ran for " + caller.Email}}}, struct{}{}, nil
			})
	}
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true})
}

// LoopbackRedirect is where a client made by [SignInHandler] is sent back to.
// Its registration needs no port.
const LoopbackRedirect = "http://localhost:49152/callback"

// SignInHandler returns the official SDK's OAuth handler for a client with a
// metadata document, which signs in through the browser.
func SignInHandler(clientID string, browser *Browser) (*auth.AuthorizationCodeHandler, error) {
	return auth.NewAuthorizationCodeHandler(&auth.AuthorizationCodeHandlerConfig{
		ClientIDMetadataDocumentConfig: &auth.ClientIDMetadataDocumentConfig{URL: clientID},
		RedirectURL:                    LoopbackRedirect,
		AuthorizationCodeFetcher:       browser.fetchCode,
	})
}

func (b *Browser) fetchCode(ctx context.Context, args *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
	back, err := b.Authorize(ctx, args.URL)
	if err != nil {
		return nil, err
	}
	query := back.Query()
	if query.Has("error") {
		return nil, fmt.Errorf("%s: %s", query.Get("error"), query.Get("error_description"))
	}
	return &auth.AuthorizationResult{Code: query.Get("code"), State: query.Get("state"), Iss: query.Get("iss")}, nil
}

// Credentials returns a client's id and secret as the SDK takes them. With no secret it is public.
func Credentials(id, secret string) *oauthex.ClientCredentials {
	credentials := &oauthex.ClientCredentials{ClientID: id}
	if secret != "" {
		credentials.ClientSecretAuth = &oauthex.ClientSecretAuth{ClientSecret: secret}
	}
	return credentials
}

// EnterpriseHandler returns the official SDK's handler for Enterprise-Managed
// Authorization. The browser is used only to sign in at the identity provider.
func EnterpriseHandler(config *extauth.EnterpriseHandlerConfig, browser *Browser) (*extauth.EnterpriseHandler, error) {
	config.IDTokenFetcher = func(ctx context.Context) (*oauth2.Token, error) {
		return extauth.PerformOIDCLogin(ctx, &extauth.OIDCLoginConfig{
			IssuerURL: config.IdPIssuerURL, Credentials: config.IdPCredentials, RedirectURL: LoopbackRedirect, Scopes: []string{"openid", "email"},
		}, browser.fetchCode)
	}
	return extauth.NewEnterpriseHandler(config)
}

// Connect connects the official SDK's client to a server that it knows only the URL of.
func Connect(ctx context.Context, serverURL string, oauth auth.OAuthHandler) (*mcp.ClientSession, error) {
	client := mcp.NewClient(&mcp.Implementation{Name: "sample-agent", Version: "1.0.0"}, nil)
	return client.Connect(ctx, &mcp.StreamableClientTransport{Endpoint: serverURL, OAuthHandler: oauth}, nil)
}

// CallTool calls a tool with no arguments, and returns the text of its answer.
func CallTool(ctx context.Context, session *mcp.ClientSession, name string) (string, error) {
	result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: name})
	if err != nil {
		return "", err
	}
	if len(result.Content) == 1 && !result.IsError {
		if text, ok := result.Content[0].(*mcp.TextContent); ok {
			return text.Text, nil
		}
	}
	return "", fmt.Errorf("the tool %s failed, or gave no text", name)
}
