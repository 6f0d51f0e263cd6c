package metadata_test

import (
	"net/url"
	"testing"

	"github.com/emas/emas/metadata"
)

func TestResourceURL(t *testing.T) {
	const root = "https://mcp.example:8443"
	for path, want := range map[string]string{"": "", "/": "", "/a/b": "/a/b", "/a/": "/a", "/a%2Fb?v=2": "/a%2Fb?v=2"} {
		resource, err := url.Parse(root + path)
		if err != nil {
			t.Fatal(err)
		}
		if got := metadata.ResourceURL(resource).String(); got != root+"/.well-known/oauth-protected-resource"+want {
			t.Errorf("%s: got %s", resource, got)
		}
	}
}
