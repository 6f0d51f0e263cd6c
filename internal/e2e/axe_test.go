package e2e

import (
	"os"
	"path/filepath"

	"github.com/chromedp/chromedp"

	"github.com/emas/emas/internal/emastest"
)

// requireAccessible runs axe-core on the page, in its present size and colour
// scheme, and fails the test for each serious or critical finding.
func (b *tab) requireAccessible(name string) {
	b.t.Helper()
	if !inTab(b, chromedp.Evaluate[bool](`"axe" in window`)) {
		source, err := os.ReadFile(filepath.Join(emastest.Node(b.t).Dir, "node_modules", "axe-core", "axe.min.js"))
		if err != nil {
			b.t.Fatalf("cannot load axe-core: %v", err)
		}
		inTab(b, chromedp.Evaluate[bool](string(source)+"\n;true"))
	}
	// Preloading would fetch the style sheets, which the pages' policy forbids.
	const run = `axe.run({preload: false, resultTypes: ["violations"]}).then(result => result.violations
		.filter(v => v.impact === "serious" || v.impact === "critical")
		.map(v => v.id + ": " + v.help + ", at " + v.nodes.map(n => n.target).join(" and ")))`
	for _, finding := range inTab(b, chromedp.Evaluate[[]string](run, chromedp.EvalAwaitPromise)) {
		b.t.Errorf("axe-core on %s: %s", name, finding)
	}
}
