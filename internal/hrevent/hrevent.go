// Package hrevent authenticates and reads the webhooks of HR systems. It knows
// no vendor: what sets one apart from another is data, in types.yaml.
package hrevent

import (
	"cmp"
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"google.golang.org/protobuf/proto"

	"github.com/emas/emas/internal/exitdate"
	"github.com/emas/emas/internal/problem"
	"github.com/emas/emas/internal/yamlfile"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

const (
	typeStandard = "standard"
	typeBearer   = "bearer"
	typeHMAC     = "hmac"
)

//go:embed types.yaml
var typesFile []byte

var types = sync.OnceValue(func() map[string]*configv1.Webhook {
	file := &configv1.Config{}
	if _, err := yamlfile.Decode("types.yaml", typesFile, file, yamlfile.Options{}); err != nil {
		panic(err)
	}
	byName := map[string]*configv1.Webhook{}
	for _, w := range file.Webhooks {
		byName[w.Type] = w
	}
	byName[typeBearer], byName[typeHMAC] = byName[typeStandard], byName[typeStandard]
	return byName
})

// A Sender is one HR system. It is safe for concurrent use.
type Sender struct {
	kind      string
	secrets   []string
	signature *configv1.WebhookSignature
	payload   *configv1.WebhookPayload
	calendar  exitdate.Calendar
}

// New returns the sender that a checked configuration describes.
func New(cfg *configv1.Webhook, calendar exitdate.Calendar) *Sender {
	preset := types()[cfg.Type]
	s := &Sender{cfg.Type, append([]string{cfg.Secret}, cfg.OtherSecrets...), &configv1.WebhookSignature{}, &configv1.WebhookPayload{}, calendar}
	overlay(s.signature, preset.GetSignature(), cfg.Signature)
	overlay(s.payload, preset.GetPayload(), cfg.Payload)
	s.signature.Hash, s.signature.Encoding = cmp.Or(s.signature.Hash, "sha256"), cmp.Or(s.signature.Encoding, "hex")
	s.signature.Signed = cmp.Or(s.signature.Signed, bodyMark)
	return s
}

// overlay is proto.Merge, except that a list replaces the one before.
func overlay(into proto.Message, layers ...proto.Message) {
	for _, layer := range layers {
		for field, value := range layer.ProtoReflect().Range {
			into.ProtoReflect().Set(field, value)
		}
	}
}

// Check adds to problems what is wrong with cfg, which is at path in its file.
// The name is the caller's to check.
func Check(cfg *configv1.Webhook, path string, problems *problem.List) {
	add := func(field, message string) { problems.Add(path+"."+field, message) }
	if types()[cfg.Type] == nil {
		names := slices.Sorted(maps.Keys(types()))
		add("type", fmt.Sprintf("%q is not a type; %s", cfg.Type, problem.Hint(cfg.Type, slices.Values(names), "use one of "+strings.Join(names, ", "))))
		return
	}
	s := New(cfg, exitdate.Calendar{})
	for i, secret := range s.secrets {
		field := "secret"
		if i > 0 {
			field = problem.At("other_secrets", i-1)
		}
		if secret == "" {
			add(field, "is missing; put it in an environment variable and write ${NAME} here")
		} else if _, err := standardwebhooks.NewWebhook(secret); err != nil && s.kind == typeStandard {
			add(field, "must be whsec_ and then base64; make one with `echo whsec_$(openssl rand -base64 32)`")
		}
	}
	if s.kind != typeStandard && s.kind != typeBearer {
		checkSignature(s.signature, add)
	} else if cfg.Signature != nil {
		add("signature", "is only for type: hmac and its presets; remove it")
	}
	for name, conditions := range map[string][]*configv1.WebhookCondition{"leaves": s.payload.Leaves, "returns": s.payload.Returns, "only_if": s.payload.OnlyIf} {
		for i, c := range conditions {
			if c.Field == "" || len(c.Is) == 0 {
				add(problem.At("payload."+name, i), "needs a field and the values that it is, such as {field: type, is: [employee.terminated]}")
			}
		}
	}
}

func checkSignature(s *configv1.WebhookSignature, add func(field, message string)) {
	if s.Header == "" {
		add("signature.header", "is missing; name the header that holds the signature")
	}
	if hashes[s.Hash] == nil {
		add("signature.hash", "must be sha256 or sha512")
	}
	if decoders[s.Encoding] == nil {
		add("signature.encoding", "must be hex, base64 or base64url")
	}
	if strings.Count(s.Signed, bodyMark) != 1 {
		add("signature.signed", "must have {body} once, or anyone could change the body")
	}
	if strings.Contains(s.Signed, timestampMark) != (s.TimestampHeader != "") {
		add("signature.timestamp_header", "is required when signed has {timestamp}, and only then")
	}
	if s.Tolerance != nil && s.Tolerance.AsDuration() <= 0 {
		add("signature.tolerance", "must be more than zero")
	}
}
