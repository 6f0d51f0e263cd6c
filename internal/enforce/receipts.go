package enforce

import (
	"context"
	"time"

	"connectrpc.com/connect"
	"github.com/cenkalti/backoff/v7"

	feedv1 "github.com/emas/emas/proto/emas/feed/v1"
)

const (
	confirmTimeout = 10 * time.Second
	// receiptsPerCall keeps a Confirm small, however many are waiting.
	receiptsPerCall = 500
)

// queueReceipts never blocks: the next revocation matters more than the last one's receipt.
func (g *Guard) queueReceipts(receipts []string) {
	for len(receipts) > 0 {
		n := min(len(receipts), receiptsPerCall)
		select {
		case g.feed.receipts <- receipts[:n:n]:
			receipts = receipts[n:]
		default:
			g.log.Warn("too many receipts await confirmation; these will stay unconfirmed", "receipts", len(receipts))
			return
		}
	}
}

// confirm tells the issuer of the queued receipts until ctx ends.
func (g *Guard) confirm(ctx context.Context) {
	for {
		var receipts []string
		select {
		case receipts = <-g.feed.receipts:
		case <-ctx.Done():
			return
		}
		for len(receipts) < receiptsPerCall && len(g.feed.receipts) > 0 {
			receipts = append(receipts, <-g.feed.receipts...)
		}
		if err := g.feed.confirm(ctx, receipts); err != nil && ctx.Err() == nil {
			g.log.Warn("gave up confirming receipts", "receipts", len(receipts), "error", err)
		}
	}
}

func (f *feedClient) confirm(ctx context.Context, receipts []string) error {
	_, err := backoff.Retry(ctx, func() (*feedv1.ConfirmResponse, error) {
		ctx, cancel := context.WithTimeout(ctx, confirmTimeout)
		defer cancel()
		response, err := f.rpc.Confirm(f.withCredential(ctx), &feedv1.ConfirmRequest{Guard: f.self, Receipts: receipts})
		if code := connect.CodeOf(err); code == connect.CodeInvalidArgument || code == connect.CodeNotFound {
			err = backoff.Permanent(err)
		}
		return response, err
	}, backoff.WithBackOff(newBackOff()))
	return err
}
