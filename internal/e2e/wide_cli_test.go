package e2e

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/emas/emas/internal/bench/crowd"
	"github.com/emas/emas/internal/yamlfile"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

// command returns the row of a command whose arguments need no preparing. The name's remark is not passed on.
func command(name, args, want string) wideRow {
	words, _, _ := strings.Cut(strings.TrimPrefix(name, "emas "), " (")
	return wideRow{name, 0, func(w *wide, _ int) { w.emas(words+" "+args, want) }}
}

var wideCommands = []wideRow{
	command("emas version", "", "emas"),
	command("emas whoami", "", "break-glass"),
	command("emas users list", "", first.Email),
	{"emas users list (all)", 0, func(w *wide, _ int) { w.emas("users list --all", w.Person(w.People-1).Email) }},
	command("emas users show", first.Email, crowd.Resource(0)),
	command("emas grants list", first.Email, crowd.Resource(0)),
	command("emas grants find", "--server "+crowd.Server(0), first.Email),
	command("emas servers list", "", crowd.Resource(0)),
	command("emas servers credential", crowd.Server(0), "emas_cs_"),
	command("emas roles list", "", crowd.Role(0)),
	command("emas clients list", "", crowd.Client(0)),
	command("emas clients requests", "--json", "{"),
	command("emas clients secret", "nightly", "emas_cs_"),
	command("emas explain", fmt.Sprint("--user ", first.Email, " --client ", question.Client, " --server ", question.Server), crowd.Role(0)),
	command("emas explain (who can)", "--who-can --server "+question.Server, first.Email),
	command("emas audit list", "--user "+first.Email, "person.signed_in"),
	command("emas audit keys", "", `"kid"`),
	command("emas audit verify", "", "Intact"),
	command("emas keys list", "", "ES256"),
	command("emas keys rotate", "--json", "signs_from"),
	command("emas leavers list", "blocked", "webhook:hr"),
	command("emas receipts list", "", "NOT CONFIRMED BY"),
	command("emas receipts keys", "", `"kid"`),
	command("emas revoke", "--client "+crowd.Client(9), "revoked"),
	command("emas contracts show", crowd.Server(0), "create_2"),
	command("emas contracts pull", "wiki", "search_wiki"),
	command("emas check", "wiki", "revocation"),
	command("emas inventory", "--user "+first.Email, crowd.Server(0)),
	command("emas report (as HTML and CSV)", "review.html review.csv", "review.csv"),
	command("emas policy get", "", crowd.Role(0)),
	command("emas policy history", "", "break-glass"),
	{"emas policy test", 0, func(w *wide, _ int) { w.emas("policy test "+w.policyFile(), "") }},
	{"emas policy plan", 0, func(w *wide, _ int) { w.emas("policy plan "+w.policyFile(), "support") }},
	{"emas policy apply", 0, func(w *wide, _ int) { w.emas("policy apply "+w.policyFile(), "version") }},
	{"emas policy rollback", 0, func(w *wide, _ int) {
		ask(w, w.Admin.ApplyPolicy, &adminv1.ApplyPolicyRequest{Policy: w.editedPolicy()})
		w.emas("policy rollback", "version")
	}},
	{"emas clients approve", 0, func(w *wide, _ int) {
		w.emas("clients approve "+w.Web.URL+"/new.json --name new --role staff --also-wildcard-roles", "new")
		w.stop()
		version := ask(w, w.Admin.GetPolicy, &adminv1.GetPolicyRequest{}).Version
		w.check(ask(w, w.Admin.RollbackPolicy, &adminv1.RollbackPolicyRequest{Version: version - 1}).Applied.Narrowed)
	}},
	{"emas contracts approve (tools)", 20, func(w *wide, n int) {
		w.emas("contracts approve "+crowd.Server(1)+" "+w.file("tools.json", w.contract(n)), fmt.Sprint(": ", n, "."))
	}},
	{"emas contracts diff (tools)", 20, func(w *wide, n int) {
		file := w.contract(n)
		ask(w, w.Admin.ApproveContract, &adminv1.ApproveContractRequest{Server: crowd.Server(1), File: file})
		w.emas("contracts diff "+crowd.Server(1)+" "+w.file("tools.json", file), "")
	}},
	{"emas inventory scan (entries)", 20, func(w *wide, n int) {
		var entries []string
		for i := range n {
			entries = append(entries, fmt.Sprintf(`"entry-%d": {"url": %q}`, i, crowd.Resource(i%w.Servers)))
		}
		w.emas("inventory scan "+w.file("mcp.json", `{"mcpServers": {`+strings.Join(entries, ",")+"}}"), fmt.Sprint("entry-", n-1))
	}},
	{"emas receipts show", 0, func(w *wide, _ int) {
		w.emas("receipts show "+w.latestReceipt(w.Person(w.People).Email).Id, crowd.Server(w.Servers-1)+"-guard confirmed")
	}},
	{"emas receipts verify", 0, func(w *wide, _ int) {
		w.emas("receipts verify "+w.file("receipt.jwt", w.signedReceipt(w.Person(w.People))), "The signature holds")
	}},
	{"emas grants revoke", 0, func(w *wide, _ int) {
		w.emas("grants revoke "+w.Claims(w.Flow(w.member(1)).Tokens().AccessToken).Grant, "revoked")
	}},
	{"emas users revoke", 0, func(w *wide, _ int) { w.emas("users revoke "+w.someone().Email, "revoked") }},
	{"emas users reinstate", 0, func(w *wide, _ int) { w.emas("users reinstate "+w.offboard(w.someone()).Effects[0].Person, "lifted") }},
	{"emas users offboard (rows)", 100, func(w *wide, n int) {
		w.emas("users offboard --file "+w.table(n), "blocked")
		w.stop()
		w.undo(w.latestReceipt("").Id, n)
	}},
	{"emas leavers cancel", 0, func(w *wide, _ int) { w.emas("leavers cancel "+w.offboard(w.someone()).Effects[0].Leaver, "lifted") }},
	{"emas leavers undo (rows)", 100, func(w *wide, n int) { w.emas("leavers undo "+w.offboardRows(n), "lifted") }},
	{"emas leavers alias (rows)", 100, func(w *wide, n int) { w.emas("leavers alias hr --file "+w.table(n), fmt.Sprint(n)) }},
	{"emas break-glass rotate", 0, func(w *wide, _ int) {
		w.emas("break-glass rotate", "admin.token")
		w.takeNewToken()
	}},
}

// What stops the deployment, or takes long.
var wideLastly = []wideRow{
	{"a restart, until ready", 0, func(w *wide, _ int) {
		w.Must(w.Stop())
		w.start()
		w.Must(w.Resume(w.t.Context()))
		w.OK(w.send(http.MethodGet, "/readyz", ""))
		w.stop()
		w.awaitGuards()
	}},
	command("emas backup", "emas.backup", "Wrote"),
	{"emas restore", 0, func(w *wide, _ int) {
		if _, err := os.Stat(filepath.Join(w.dir, "emas.backup")); err != nil {
			w.emas("backup emas.backup", "Wrote")
		}
		key, _ := os.ReadFile(filepath.Join(w.Config.DataDir, "master.key")) // there is none with Redis
		cfg := proto.CloneOf(w.Config)
		cfg.MasterKey, cfg.DataDir, cfg.Audit, cfg.Redis = cmp.Or(cfg.MasterKey, strings.TrimSpace(string(key))), w.t.TempDir(), nil, nil
		text, err := yamlfile.Encode(cfg)
		w.Must(err)
		w.emas("restore emas.backup --config "+w.file("empty.yaml", string(text)), "Restored")
	}},
}

// emas starts the clock and runs a command, which must succeed and print some text.
func (w *wide) emas(args, want string) {
	w.t.Helper()
	cmd := exec.CommandContext(w.t.Context(), w.binary, append([]string{"--yes", "--config", w.ConfigFile}, strings.Fields(args)...)...)
	cmd.Dir, cmd.Env = w.dir, []string{"HOME=" + w.dir}
	w.start()
	out, err := cmd.CombinedOutput()
	if strings.HasPrefix(args, "policy plan") && cmd.ProcessState.ExitCode() == 2 {
		err = nil // that is how it says that there are changes
	}
	if err != nil || !bytes.Contains(out, []byte(want)) {
		w.t.Fatalf("emas %s: %v, and %q is not in:\n%.1000s", args, err, want, out)
	}
}

func (w *wide) file(name, text string) string {
	w.Must(os.WriteFile(filepath.Join(w.dir, name), []byte(text), 0o600))
	return name
}

func (w *wide) policyFile() string {
	text, err := yamlfile.Encode(w.editedPolicy())
	w.Must(err)
	return w.file("policy.yaml", string(text))
}

// table returns a file with the emails and HR ids of n people.
func (w *wide) table(n int) string {
	lines := []string{"email,hr_id"}
	for i := range n {
		lines = append(lines, fmt.Sprint(w.someone().Email, ",", i))
	}
	return w.file("people.csv", strings.Join(lines, "\n"))
}
