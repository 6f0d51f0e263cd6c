package guard_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"os"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/emas/emas/authz/guard"
)

func Example() {
	server := mcp.NewServer(&mcp.Implementation{Name: "tickets", Version: "1.0.0"}, nil)
	server.AddPrompt(&mcp.Prompt{Name: "greet"}, func(_ context.Context, r *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
		caller := guard.CallerFrom(r.Extra.Header)
		return &mcp.GetPromptResult{Description: "Hello, " + caller.Name}, nil
	})
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true})

	g, err := guard.New(guard.Config{
		Issuer:       "https://auth.acme.example",
		ClientID:     os.Getenv("EMAS_CLIENT_ID"),
		ClientSecret: os.Getenv("EMAS_CLIENT_SECRET"),
	})
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()
	if err = g.Ready(context.Background()); err == nil {
		err = http.ListenAndServe(":8080", g.Wrap(handler))
	}
	log.Print(err)
}

func ExampleCallerFrom() {
	caller := guard.CallerFrom(http.Header{
		"Emas-Subject": {"usr_7Q2M"},
		"Emas-Name":    {"=?base64?Wm/DqyBMaQ==?="},
		"Emas-Scopes":  {"tickets:read tickets:write"},
	})
	fmt.Println(caller.Subject, caller.Name, caller.Scopes)
	// Output: usr_7Q2M Zoë Li [tickets:read tickets:write]
}
