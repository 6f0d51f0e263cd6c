package e2e

import (
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"regexp"
	"runtime/metrics"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/emas/emas/admin/console"
	"github.com/emas/emas/idp/idptest"
	"github.com/emas/emas/internal/bench/crowd"
	"github.com/emas/emas/internal/emastest"
	"github.com/emas/emas/internal/sandbox"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// A wideRow is one thing that people call.
type wideRow struct {
	// name is an RPC, a console page or a command if there is one, and then any remark in brackets.
	name string
	// usual is the size of a usual request, if requests have one. Ten times that is timed too.
	usual int
	// call makes a request of size n and checks the answer. All of it is timed, unless it calls start or stop.
	call func(w *wide, n int)
}

// The rows run in order on one deployment, and each can also run alone.
var wideRows = slices.Concat(wideOAuth, wideRPCs, widePages, wideCommands, wideSignals, wideLastly)

// untimed gives the reason for each RPC, page and command that has no row.
var untimed = map[string]string{
	"RotateMasterKey":         "it reseals one small record, and needs a restart each time",
	"emas keys rotate-master": "it calls RotateMasterKey",
	"AcceptClientDocument":    "it edits the registry's record, as CreateClientSecret does",
	"emas clients accept":     "it calls ReviewClientDocument and AcceptClientDocument",
	"Backup":                  "the row for emas backup times it",
	"GET /console/":           "it is the page for an unknown address",
	"emas audit tail":         "it never ends, and repeats ListEvents",
	"emas gateway":            "it never ends; the gateway has its own benchmarks",
	"emas serve":              "it never ends; see the row for a restart",
	"emas login":              "it waits for a browser; see the rows for signing in",
	"emas logout":             "it revokes one token",
	"emas idp test":           "it waits for a browser",
	"emas servers import":     "it uses no deployment",
	"emas demo":               "it uses no deployment",
	"emas init":               "it uses no deployment",
}

// BenchmarkWide times everything that people call, in a small company and at the
// design size, and prints a table of medians. Use -bench Wide/bbolt -benchtime 3x.
func BenchmarkWide(b *testing.B) {
	binary, design := emastest.Binary(b), crowd.Design
	design.Revocations, design.Leavers = design.People, 200
	small := crowd.Size{People: 2000, Servers: 10, Revocations: 100, Leavers: 200}
	for _, store := range []string{"bbolt", "redis"} {
		b.Run(store, func(b *testing.B) {
			results := map[string]cost{}
			for _, name := range []string{"small", "design"} {
				b.Run(name, func(b *testing.B) {
					w := startWide(b, store == "redis", map[string]crowd.Size{"small": small, "design": design}[name], binary)
					for _, row := range wideRows {
						for _, n := range slices.Compact([]int{row.usual, 10 * row.usual}) {
							b.Run(row.title(n), func(b *testing.B) { results[name+row.title(n)] = w.measure(b, row, n) })
						}
					}
				})
			}
			printWide(results)
		})
	}
}

// title has no slash, which -bench would take for a further level.
func (r wideRow) title(n int) string {
	return strings.TrimSuffix(fmt.Sprint(strings.ReplaceAll(r.name, "/", "."), " ", n), " 0")
}

func printWide(results map[string]cost) {
	fmt.Println("| Call | Usual size | Small, ms | Design, ms | Small ×10 | Design ×10 | Design, MB allocated |\n|---|--:|--:|--:|--:|--:|--:|")
	for _, row := range wideRows {
		usual, larger, size := row.title(row.usual), "", ""
		if row.usual > 0 {
			larger, size = row.title(10*row.usual), fmt.Sprint(row.usual)
		}
		if small, design := results["small"+usual], results["design"+usual]; small.took+design.took > 0 {
			fmt.Printf("| `%s` | %s | %v | %v | %v | %v | %.1f |\n", row.name, size, small, design, results["small"+larger], results["design"+larger], design.megabytes)
		}
	}
}

// A cost is that of the whole process: emas, its guards and the caller, but not the command line.
type cost struct {
	took      time.Duration
	megabytes float64
}

func (c cost) String() string {
	switch ms := c.took.Seconds() * 1000; {
	case ms == 0:
		return ""
	case ms < 10:
		return fmt.Sprintf("%.1f", ms)
	default:
		return fmt.Sprintf("%.0f", ms)
	}
}

var wideEpoch = time.Now()

func costSoFar() cost {
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(allocated)
	return cost{time.Since(wideEpoch), float64(allocated[0].Value.Uint64()) / 1e6}
}

// A wide is a company with a crowd in it.
type wide struct {
	company
	crowd.Size
	binary, dir string
	console     string
	admin       *sandbox.Browser // signed in to the console
	turn        int              // counts the calls
	used        int              // counts the people whose access has been changed
	from, to    cost
}

func startWide(t testing.TB, redis bool, size crowd.Size, binary string) *wide {
	okta := idptest.Options{Flavor: idptest.Okta, CustomServer: true}
	c := startCompany(t, emastest.Options{Redis: redis, IdP: okta, Configure: func(cfg *configv1.Config) {
		cfg.IdentityProviders[0].Signals = &configv1.Signals{EventHookSecret: signalSecret, GlobalTokenRevocation: true}
	}})
	w := &wide{company: c, Size: size, binary: binary, dir: t.TempDir(), console: addAdmins(c.Env)}
	w.EditPolicy(func(p *policyv1.Policy) {
		p.Servers[0].Calls = []*policyv1.Call{{Server: "wiki", Scopes: []string{"wiki:read"}}}
	})
	w.Must(errors.Join(w.Stop(), size.Fill(t.Context(), w.Config), w.Resume(t.Context())))
	w.signIn(emastest.Dana) // which waits for a guard to come back
	for _, r := range w.receipts("") {
		w.receipt(r.Id, (*adminv1.Receipt).GetFinal) // which seals it
	}
	w.admin = consoleBrowser(t, w.Env, w.console, emastest.Noor)
	return w
}

func (w *wide) start() { w.from = costSoFar() }
func (w *wide) stop()  { w.to = costSoFar() }

func (w *wide) once(t testing.TB, row wideRow, n int) cost {
	w.company, w.to = company{w.With(t), t}, cost{}
	w.turn++
	w.start()
	if row.call(w, n); w.to.took == 0 {
		w.stop()
	}
	return cost{w.to.took - w.from.took, w.to.megabytes - w.from.megabytes}
}

func (w *wide) measure(b *testing.B, row wideRow, n int) cost {
	var took []time.Duration
	var megabytes float64
	for b.Loop() {
		c := w.once(b, row, n)
		took, megabytes = append(took, c.took), megabytes+c.megabytes
	}
	slices.Sort(took)
	c := cost{took[(len(took)-1)/2], megabytes / float64(len(took))}
	b.ReportMetric(float64(c.took), "ns/op")
	b.ReportMetric(c.megabytes, "MB/op")
	return c
}

// check fails the row unless its answer is right.
func (w *wide) check(right bool) {
	w.t.Helper()
	if !right {
		w.t.Fatal("the answer is wrong")
	}
}

func TestWideRowsWorkAndLeaveNothingOut(t *testing.T) {
	t.Parallel()
	w := startWide(t, false, crowd.Size{People: 220, Servers: 2, Revocations: 10, Leavers: 3}, emastest.Binary(t))
	missing := map[string]bool{}
	for _, name := range slices.Concat(adminRPCs(), console.Pages(), w.commands("emas")) {
		missing[name] = true
	}
	for name := range untimed {
		if !missing[name] {
			t.Errorf("there is a reason not to time %q, but no such thing", name)
		}
		delete(missing, name)
	}
	for _, row := range wideRows {
		t.Run(row.title(0), func(t *testing.T) { w.once(t, row, min(row.usual, 10)) })
		name, _, _ := strings.Cut(row.name, " (")
		delete(missing, name)
	}
	if len(missing) > 0 {
		t.Errorf("these have neither a row nor a reason: %q", slices.Sorted(maps.Keys(missing)))
	}
}

func adminRPCs() (names []string) {
	protoregistry.GlobalFiles.RangeFilesByPackage("emas.admin.v1", func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			for j, methods := 0, file.Services().Get(i).Methods(); j < methods.Len(); j++ {
				names = append(names, string(methods.Get(j).Name()))
			}
		}
		return true
	})
	return names
}

var completedCommand = regexp.MustCompile(`(?m)^([a-z][a-z-]*)\t`)

// commands returns those below a command, as the shell's completion finds them.
func (w *wide) commands(parent string) (names []string) {
	out, err := exec.Command(w.binary, slices.Concat([]string{"__complete"}, strings.Fields(parent)[1:], []string{""})...).Output()
	w.Must(err)
	for _, match := range completedCommand.FindAllStringSubmatch(string(out), -1) {
		if match[1] != "help" && match[1] != "completion" {
			names = append(names, w.commands(parent+" "+match[1])...)
		}
	}
	if names == nil {
		return []string{parent}
	}
	return names
}
