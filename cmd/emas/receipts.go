package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/emas/emas/internal/adminclient"
	"github.com/emas/emas/internal/receipt"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

func (c *cli) receiptsCommand() *cobra.Command {
	return group("receipts", "Read the evidence that access was taken away",
		c.listReceiptsCommand(), c.showReceiptCommand(), c.verifyReceiptCommand(),
		&cobra.Command{
			Use: "keys", Short: "Print the public keys of all receipts, for verifying elsewhere", Args: takes(0, 0),
			Example: "  emas receipts keys > receipt-keys.json",
			RunE: c.admin(func(ctx context.Context, api *adminclient.Client, _ []string) error {
				keys, err := api.GetReceiptKeys(ctx, &adminv1.GetReceiptKeysRequest{})
				if err == nil {
					say(keys.Jwks)
				}
				return err
			}),
		})
}

func (c *cli) listReceiptsCommand() *cobra.Command {
	request := &adminv1.ListReceiptsRequest{}
	cmd := &cobra.Command{
		Use: "list", Short: "List receipts, newest first", Args: takes(0, 0),
		Example: "  emas receipts list --user dana@acme.example",
		RunE: c.admin(func(ctx context.Context, api *adminclient.Client, _ []string) error {
			page, err := api.ListReceipts(ctx, request)
			if err != nil {
				return err
			}
			return c.show(page, func() {
				rows := [][]string{{"TIME", "ID", "SOURCE", "EFFECT", "NOT CONFIRMED BY"}}
				for _, r := range page.Receipts {
					rows = append(rows, []string{when(r.Committed), r.Id, r.Source, tally(r), cmp.Or(outstanding(r), "-")})
				}
				tableOr(rows, "No receipts.")
				noteOlder(page.NextPageToken)
			})
		}),
	}
	cmd.Flags().StringVar(&request.User, "user", "", "only receipts about this person")
	pageFlags(cmd, &request.PageSize, &request.PageToken)
	return cmd
}

func (c *cli) showReceiptCommand() *cobra.Command {
	var w waiting
	var signed bool
	cmd := &cobra.Command{
		Use: "show ID", Short: "Show what was ended, and which guards have confirmed it", Args: takes(1, 1),
		Example: "  emas receipts show K3XW6TPRD5HNCY --wait\n  emas receipts show K3XW6TPRD5HNCY --signed > receipt.jwt",
		RunE: c.admin(func(ctx context.Context, api *adminclient.Client, args []string) error {
			found, err := w.fetch(ctx, api, args[0])
			if found == nil {
				return err
			}
			return cmp.Or(c.show(found, func() {
				if signed {
					say(found.Signed)
				} else {
					printReceipt(found.Receipt)
				}
			}), err)
		}),
	}
	w.addFlags(cmd)
	cmd.Flags().BoolVar(&signed, "signed", false, "print only the signed form")
	return cmd
}

func (c *cli) verifyReceiptCommand() *cobra.Command {
	var keysFile string
	verify := func(path, keys string) error {
		signed, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		r, err := receipt.Verify(string(signed), keys)
		if err != nil {
			return err
		}
		return c.show(r, func() {
			say("The signature holds.")
			printReceipt(r)
		})
	}
	online := c.admin(func(ctx context.Context, api *adminclient.Client, args []string) error {
		keys, err := api.GetReceiptKeys(ctx, &adminv1.GetReceiptKeysRequest{})
		if err != nil {
			return err
		}
		return verify(args[0], keys.Jwks)
	})
	cmd := &cobra.Command{
		Use: "verify FILE", Short: "Check the signature of a receipt, and show it", Args: takes(1, 1),
		Example: "  emas receipts verify receipt.jwt\n  emas receipts verify receipt.jwt --keys receipt-keys.json",
		RunE: func(cmd *cobra.Command, args []string) error {
			if keysFile == "" {
				return online(cmd, args)
			}
			keys, err := os.ReadFile(keysFile)
			if err != nil {
				return err
			}
			return verify(args[0], string(keys))
		},
	}
	cmd.Flags().StringVar(&keysFile, "keys", "", "the `file` of public keys, so that no server is needed")
	return cmd
}

// tally sums up a receipt's effects.
func tally(r *adminv1.Receipt) string {
	if len(r.Effects) == 1 {
		return r.Effects[0].Action + " " + r.Effects[0].Subject
	}
	counts := map[string]int{}
	for _, e := range r.Effects {
		counts[e.Action]++
	}
	var parts []string
	for _, action := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%d %s", counts[action], action))
	}
	return list(parts)
}

// outstanding names the first few servers that have not confirmed.
func outstanding(r *adminv1.Receipt) string {
	const most = 3
	var names []string
	for _, s := range r.Servers {
		if s.LastTokenExpires != nil {
			names = append(names, fmt.Sprintf("%s (last token expires %s)", s.Name, when(s.LastTokenExpires)))
		}
	}
	// A receipt in a list has only some of its servers.
	if all := max(len(names), int(r.ServersByState[receipt.Unconfirmed]+r.ServersByState[receipt.NoFeed])); all > most {
		names = append(names[:most], fmt.Sprintf("and %d more", all-most))
	}
	return list(names)
}

func printEffects(r *adminv1.Receipt) {
	var rows [][]string
	for _, e := range r.Effects {
		remark := map[string]string{
			receipt.Blocked:   "all tokens, grants and sessions ended; new sign-ins refused",
			receipt.Revoked:   "tokens and grants ended; a new sign-in is allowed",
			receipt.Regrouped: "access tokens ended; clients refresh for what is left",
			receipt.Scheduled: "for " + when(e.Effective),
			receipt.Unmatched: "fits nobody yet; whoever turns up with it is blocked",
			receipt.Late:      "overtaken by a later event",
			receipt.Lifted:    "can sign in again",
		}[e.Action]
		if len(e.StillBlockedBy) > 0 {
			remark = "still blocked by " + list(e.StillBlockedBy)
		}
		rows = append(rows, []string{e.Action, e.Subject, e.Person, remark})
	}
	table(rows)
}

// printOutcome prints a receipt that has only just been issued, or that of a dry run.
func printOutcome(r *adminv1.Receipt) {
	printEffects(r)
	switch {
	case r.Id == "":
		say("This was a dry run, so nothing was changed.")
	case receipt.EndsTokens(r):
		say(fmt.Sprintf("`emas receipts show %s` says which servers have confirmed.", r.Id))
	default:
		say("Receipt " + r.Id)
	}
}

func printReceipt(r *adminv1.Receipt) {
	state := map[bool]string{true: "final", false: "open; an ended token may still be accepted"}[r.Final]
	facts(
		[]string{"Receipt", r.Id}, []string{"State", state}, []string{"Source", r.Source},
		[]string{"Event", r.Event}, []string{"Event id", r.EventId}, []string{"By", r.Actor}, []string{"Reason", r.Reason},
		[]string{"Received", when(r.Received)}, []string{"Committed", when(r.Committed)},
	)
	say("")
	printEffects(r)
	if len(r.Servers) == 0 {
		return
	}
	rows := [][]string{{}, {"SERVER", "STATE", "DETAIL"}}
	for _, s := range r.Servers {
		var details []string
		if s.LastTokenExpires != nil {
			details = append(details, "its last token expires "+when(s.LastTokenExpires))
		} else if s.State == receipt.External {
			details = append(details, "a third party's: emas cannot end the tokens that it issued")
		}
		for _, g := range s.Guards {
			details = append(details, guardDetail(g, r.Committed.AsTime()))
		}
		rows = append(rows, []string{s.Name, strings.ReplaceAll(s.State, "_", " "), strings.Join(details, "; ")})
	}
	table(rows)
}

func guardDetail(g *adminv1.GuardReceipt, committed time.Time) string {
	detail := g.Name + " has not confirmed"
	if g.Confirmed != nil {
		detail = fmt.Sprintf("%s confirmed %v after the commit", g.Name, g.Confirmed.AsTime().Sub(committed).Round(100*time.Microsecond))
	} else if g.Stopped != nil {
		detail = fmt.Sprintf("%s lost the feed, and has refused everything since %s", g.Name, when(g.Stopped))
	}
	if g.StreamsLeftOpen {
		detail += " (forward-auth cannot close streams that were already open)"
	}
	return detail
}
