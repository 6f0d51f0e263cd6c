// Package check tests an MCP server from outside, as a client would. It calls
// no tool, and asks only the host of the server's resource.
package check

import (
	"context"
	"errors"
	"net/http"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/emas/emas/internal/contract"
	"github.com/emas/emas/internal/finding"
	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/probe"
	"github.com/emas/emas/internal/store"
	"github.com/emas/emas/internal/token"
	"github.com/emas/emas/internal/usage"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

// Topics are those of every check, in order.
var Topics = append([]string{
	"authentication", "challenge", "metadata", "issuer", "baseline", "valid_token", "signature", "audience", "expiry", "revocation",
	"headers", "contract", "revisions",
}, policy.DeprecatedFeatures...)

// Tokens issues and revokes tokens that carry no scope.
type Tokens interface {
	Issue(ctx context.Context, purpose string, flaw func(*token.Claims)) (string, *token.Claims, error)
	Revoke(ctx context.Context, c *token.Claims) error
}

// A Check is one run against one server.
type Check struct {
	HTTP   *http.Client
	Issuer string
	Server *policy.Server
	Tokens Tokens
	Key    probe.Key
	// Patience is how long the server may take to refuse a revoked token.
	Patience time.Duration
	Approved *contract.Contract // nil if there is none
	Usage    *usage.Server

	// Live is the contract that the run saw, if it saw one.
	Live *contract.Contract

	found finding.List
}

const useGuard = "put the server behind `emas gateway` or the guard, or "

func (c *Check) add(topic, status, detail, fix string) {
	c.found.Add(time.Now(), topic, status, detail, fix)
}

func (c *Check) pass(topic, detail string) { c.add(topic, finding.Pass, detail, "") }

func (c *Check) client(credential probe.Credential) probe.Client {
	return probe.Client{HTTP: c.HTTP, URL: c.Server.Resource, Credential: credential}
}

// Run returns a finding on every topic. An error is emas's own, never the server's.
func (c *Check) Run(ctx context.Context) (finding.List, error) {
	c.observedFeatures()
	if challenge, reached := c.authentication(ctx); reached {
		c.discovery(ctx, challenge)
		if err := c.withTokens(ctx); err != nil {
			return nil, err
		}
	}
	var all finding.List
	for _, topic := range Topics {
		if c.found.About(topic) == nil {
			c.add(topic, finding.NoEvidence, "not tested, because an earlier step did not succeed", "fix that, and check again")
		}
		all = append(all, c.found.About(topic))
	}
	return all, nil
}

type storedResult struct {
	Result []byte `json:"result"` // an adminv1.CheckServerResponse
}

const results store.Table[storedResult] = "check"

// Save keeps a result as the latest for its resource.
func Save(ctx context.Context, db *store.Store, result *adminv1.CheckServerResponse) error {
	encoded, err := proto.Marshal(result)
	if err != nil {
		return err
	}
	return db.Update(ctx, func(tx *store.Tx) error { return results.Put(tx, result.Resource, &storedResult{encoded}, time.Time{}) })
}

// Latest returns the findings of a resource's last check, if it has had one.
func Latest(tx *store.Tx, resource string) (finding.List, error) {
	stored, err := results.Get(tx, resource)
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var result adminv1.CheckServerResponse
	err = proto.Unmarshal(stored.Result, &result)
	return result.Findings, err
}
