package e2e

import (
	"bufio"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/need"
	"github.com/emas/emas/internal/sandbox"
	"github.com/emas/emas/metadata"
)

func TestConformanceSuite(t *testing.T) {
	t.Parallel()
	e := emastest.Start(t, emastest.Options{})
	callback, results := need.Addr(t), t.TempDir()
	_, port, _ := net.SplitHostPort(callback)
	suite := emastest.Node(t, "node_modules/@modelcontextprotocol/conformance/dist/index.js", "authorization",
		"--url", e.Issuer, "--client-id", "cli", "--resource", e.Tickets.URL, "--port", port, "--output-dir", results)
	output, err := suite.StdoutPipe()
	e.Must(err)
	emastest.StartLogged(t, suite)

	// The suite prints a URL, and waits for someone to open it.
	authorizationURL := regexp.MustCompile(regexp.QuoteMeta(e.Issuer+metadata.AuthorizePath+"?") + `\S+`)
	for lines := bufio.NewScanner(output); lines.Scan(); {
		t.Log(lines.Text())
		if address := authorizationURL.FindString(lines.Text()); address != "" {
			back, err := sandbox.NewBrowser(emastest.Dana.Subject).Authorize(t.Context(), address)
			e.Must(err)
			need.Listening(t, callback)
			_, err = sandbox.Do(t.Context(), http.MethodGet, back.String(), "")
			e.Must(err)
		}
	}
	e.Must(suite.Wait())

	// It exits 0 after a warning or a skipped check too.
	files, err := filepath.Glob(filepath.Join(results, "*", "checks.json"))
	e.Must(err)
	var ran []string
	for _, file := range files {
		var checks []struct {
			ID     string `json:"id"`
			Status string `json:"status"`
			Error  string `json:"errorMessage"`
		}
		text, err := os.ReadFile(file)
		e.Must(err)
		e.Must(json.Unmarshal(text, &checks))
		for _, check := range checks {
			if ran = append(ran, check.ID); check.Status != "SUCCESS" {
				t.Errorf("%s: %s %s", check.ID, check.Status, check.Error)
			}
		}
	}
	for _, id := range []string{"authorization-server-metadata", "authorization-server-metadata-cimd", "authorization-code-grant"} {
		if !slices.Contains(ran, id) {
			t.Errorf("%s is not among the checks that ran, %q", id, ran)
		}
	}
}
