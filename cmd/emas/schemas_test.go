package main

import (
	"errors"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/google/jsonschema-go/jsonschema"
	"go.yaml.in/yaml/v4"
	"google.golang.org/protobuf/proto"

	"github.com/emas/emas/internal/config"
	"github.com/emas/emas/internal/yamlfile"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// An editor checks YAML against a published schema, by its file's name.
type editor map[string]*jsonschema.Resolved

const configSchema, policySchema = "emas.schema.json", "policy.schema.json"

func newEditor(t *testing.T) editor {
	e := editor{}
	for name, text := range readAll(t, "../../docs/schemas/*.json") {
		var schema jsonschema.Schema
		err := json.Unmarshal([]byte(text), &schema)
		if err == nil {
			e[name], err = schema.Resolve(nil)
		}
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
	}
	return e
}

// check goes by way of JSON, which has no dates, as editors do.
func (e editor) check(schema, text string) error {
	var loaded, document any
	if err := yaml.Unmarshal([]byte(text), &loaded); err != nil {
		return err
	}
	plain, err := json.Marshal(loaded)
	return errors.Join(err, json.Unmarshal(plain, &document), e[schema].Validate(document))
}

func decode(text string, m proto.Message) error {
	_, err := yamlfile.Decode(string(proto.MessageName(m)), []byte(text), m, yamlfile.Options{})
	return err
}

// Other programs' files are told by a key that none of ours has at the top.
var foreignYAML = regexp.MustCompile(`(?m)^(apiVersion|services|scrape_configs|extensions|jobs|image|replicaCount):`)

// checkExample accepts a whole file of any kind, or the keys of one server, role or provider.
func (e editor) checkExample(text string) error {
	var faults []error
	for _, kind := range []struct {
		message     proto.Message
		schema, key string
	}{
		{&policyv1.Policy{}, policySchema, ""}, {&configv1.Config{}, configSchema, ""}, {&configv1.Gateway{}, "", ""},
		{&policyv1.Server{}, policySchema, "servers"}, {&policyv1.Role{}, policySchema, "roles"}, {&configv1.IdentityProvider{}, configSchema, "identity_providers"},
	} {
		switch err := decode(text, kind.message); {
		case err != nil:
			faults = append(faults, err)
		case kind.schema == "":
			return nil
		case kind.key == "":
			return e.check(kind.schema, text)
		default:
			return e.check(kind.schema, kind.key+":\n- "+strings.ReplaceAll(text, "\n", "\n  "))
		}
	}
	return errors.Join(faults...)
}

func TestTheGuidesFilesSuitEmasAndTheSchemas(t *testing.T) {
	t.Parallel()
	e, checked := newEditor(t), 0
	for name, text := range guides(t) {
		for _, block := range fenced.FindAllStringSubmatch(text, -1) {
			if block[1] != "yaml" || foreignYAML.MatchString(block[2]) {
				continue
			}
			checked++
			if err := e.checkExample(block[2]); err != nil {
				t.Errorf("%s:\n%.100s\n%v", name, block[2], err)
			}
		}
	}
	if checked < 15 || e.checkExample("rolls: []") == nil {
		t.Errorf("the check is not working; it found %d files", checked)
	}
}

func TestWhatInitWritesSuitsTheSchemas(t *testing.T) {
	t.Parallel()
	e := newEditor(t)
	for _, provider := range []string{"", "https://idp.acme.example"} {
		dir := t.TempDir()
		starter := config.Starter{Issuer: "https://auth.acme.example", IdPType: "oidc", IdPIssuer: provider, IdPClientID: "emas"}
		_, err := starter.Write(filepath.Join(dir, "emas.yaml"))
		written := readAll(t, filepath.Join(dir, "*.yaml"))
		if err := errors.Join(err, e.check(configSchema, written["emas.yaml"]), e.check(policySchema, written["policy.yaml"])); err != nil {
			t.Error(err)
		}
	}
}

func TestTheSchemasAgreeWithEmas(t *testing.T) {
	t.Parallel()
	e := newEditor(t)
	for _, c := range []struct {
		schema, text string
		valid        bool
	}{
		{policySchema, "# nothing yet", true},
		{policySchema, "roles: [{name: a, members: [{groups: [no, 007, true]}, {groups: one}]}]", true},
		{policySchema, "roles:\ntests:", true},
		{policySchema, "servers: [{access_token_lifetime: 1d12h}, {access_token_lifetime: 1.5m}]", true},
		{policySchema, "clients: [{workload: {claims: {id: 42}}}]", true},
		{policySchema, "rolls: []", false},
		{policySchema, "roles: [{members: [{group: [a]}]}]", false},
		{policySchema, "roles: {name: a}", false},
		{policySchema, "roles: [{name: [a]}]", false},
		{policySchema, "servers: [{scopes: [{baseline: sometimes}]}]", false},
		{policySchema, "servers: [{access_token_lifetime: 900}]", false},
		{policySchema, "servers: [{access_token_lifetime: 15 minutes}]", false},
		{policySchema, "clients: [{workload: {claims: {id: [42]}}}]", false},
		{configSchema, "audit: {keep_files: 3, retention: 30d}", true},
		{configSchema, "isuer: https://auth.acme.example", false},
		{configSchema, "audit: {keep_files: many}", false},
		{configSchema, "audit: {keep_files: -1}", false},
		{configSchema, "audit: {keep_files: 1.5}", false},
		{configSchema, "redis: 127.0.0.1:6379", false},
	} {
		message := map[string]proto.Message{policySchema: &policyv1.Policy{}, configSchema: &configv1.Config{}}[c.schema]
		if inEditor, inEmas := e.check(c.schema, c.text), decode(c.text, message); (inEditor == nil) != c.valid || (inEmas == nil) != c.valid {
			t.Errorf("%s: the schema says %v, and emas says %v", c.text, inEditor, inEmas)
		}
	}
	if err := e.check(configSchema, "audit:\n  keep_files: ${KEEP}\n  retention: ${RETENTION}\nadmin:\n  break_glass: ${ON}"); err != nil {
		t.Error(err)
	}
}
