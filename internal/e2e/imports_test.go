package e2e

import (
	"bytes"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const modulePrefix = "github.com/emas/emas/"

// A packageSet holds import paths, with ours written from the module's root.
// One that ends in /... includes all below it.
type packageSet []string

func (set packageSet) has(path string) bool {
	path = strings.TrimPrefix(path, modulePrefix)
	return slices.ContainsFunc(set, func(pattern string) bool {
		tree, recursive := strings.CutSuffix(pattern, "/...")
		return path == tree || recursive && strings.HasPrefix(path, tree+"/")
	})
}

var (
	fositePackages = packageSet{"github.com/ory/fosite/..."}
	storeLibraries = packageSet{"github.com/redis/go-redis/...", "go.etcd.io/bbolt/..."}
	endpoints      = packageSet{"authz", "admin/...", "idp/scim/...", "idp/hooks/..."}

	// layers go from the top. A package that is in none is in the lowest, with
	// the store and the pure packages.
	layers = []packageSet{
		{"cmd/...", "internal/bench/...", "internal/e2e"},
		{"internal/demo", "internal/emastest", "internal/sandbox"},
		{"internal/server"},
		endpoints,
		{"internal/grant", "internal/directory"},
	}
)

func layerOf(path string) int {
	if i := slices.IndexFunc(layers, func(layer packageSet) bool { return layer.has(path) }); i >= 0 {
		return i
	}
	return len(layers)
}

func endpointOf(path string) int {
	return slices.IndexFunc(endpoints, func(endpoint string) bool { return packageSet{endpoint}.has(path) })
}

// importFault says which rule a direct import breaks, if any.
func importFault(from, to string) string {
	switch {
	case layerOf(to) < layerOf(from):
		return "imports point downwards"
	case endpoints.has(from) && endpoints.has(to) && endpointOf(from) != endpointOf(to):
		return "endpoints never import each other"
	case fositePackages.has(to) && from != modulePrefix+"authz":
		return "only authz imports fosite"
	}
	return ""
}

type listedPackage struct {
	ImportPath, Dir string
	Imports, Deps   []string
}

func listPackages(t *testing.T) map[string]listedPackage {
	t.Helper()
	cmd := exec.Command("go", "list", "-json=ImportPath,Dir,Imports,Deps", modulePrefix+"...")
	cmd.Stderr = t.Output()
	output, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	packages := map[string]listedPackage{}
	for stream := jsontext.NewDecoder(bytes.NewReader(output)); stream.PeekKind() == '{'; {
		var p listedPackage
		if err := json.UnmarshalDecode(stream, &p); err != nil {
			t.Fatal(err)
		}
		// go test keeps a cached result until something that the test itself read has changed.
		if _, err := os.ReadDir(p.Dir); err != nil {
			t.Fatal(err)
		}
		packages[strings.TrimPrefix(p.ImportPath, modulePrefix)] = p
	}
	return packages
}

func TestImportRules(t *testing.T) {
	t.Parallel()
	packages := listPackages(t)
	for name, p := range packages {
		for _, imported := range p.Imports {
			if rule := importFault(p.ImportPath, imported); rule != "" {
				t.Errorf("%s imports %s, but %s", name, imported, rule)
			}
		}
	}
	for name, banned := range map[string]packageSet{
		"authz/guard":     slices.Concat(fositePackages, storeLibraries),
		"internal/server": {"idp/idptest"},
	} {
		deps := packages[name].Deps
		if i := slices.IndexFunc(deps, banned.has); i >= 0 {
			t.Errorf("%s links %s", name, deps[i])
		}
		// A rule about a path that has been renamed would hold for ever.
		for _, pattern := range append(banned, name) {
			if !slices.ContainsFunc(packages["cmd/emas"].Deps, packageSet{pattern}.has) {
				t.Errorf("the binary does not link %s; bring this test up to date", pattern)
			}
		}
	}
}

func TestImportRulesCatchEachFault(t *testing.T) {
	t.Parallel()
	for _, edge := range [][2]string{
		{"admin", modulePrefix + "authz"},
		{"idp/hooks", modulePrefix + "idp/scim"},
		{"authz", modulePrefix + "internal/server"},
		{"internal/grant", modulePrefix + "admin"},
		{"internal/store/boltstore", modulePrefix + "internal/directory"},
		{"authz/guard", "github.com/ory/fosite/handler/pkce"},
	} {
		if importFault(modulePrefix+edge[0], edge[1]) == "" {
			t.Errorf("%s may import %s", edge[0], edge[1])
		}
	}
}
