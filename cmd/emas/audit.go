package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/emas/emas/internal/adminclient"
	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/token"
	"github.com/emas/emas/internal/yamlfile"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

func (c *cli) auditCommand() *cobra.Command {
	return group("audit", "Read and verify the audit log", c.auditList(), c.auditTail(), c.auditVerify(), c.auditKeys())
}

// pastTime is a flag that takes a time, a date, or how long ago.
type pastTime struct{ to **timestamppb.Timestamp }

func (pastTime) String() string { return "" }
func (pastTime) Type() string   { return "time" }

func (p pastTime) Set(text string) error {
	for _, layout := range []string{time.RFC3339, time.DateTime, time.DateOnly} {
		if t, err := time.ParseInLocation(layout, text, time.Local); err == nil && timestamppb.New(t).IsValid() {
			*p.to = timestamppb.New(t)
			return nil
		}
	}
	ago, err := yamlfile.ParseDuration(text)
	if err != nil {
		return errors.New("give a time such as 2027-01-31T09:00:00Z, a date such as 2027-01-31, or how long ago, such as 90m or 7d")
	}
	*p.to = timestamppb.New(time.Now().Add(-ago))
	return nil
}

func (c *cli) eventFilters(cmd *cobra.Command, request *adminv1.ListEventsRequest) {
	cmd.Flags().StringVar(&request.User, "user", "", "only events about this person")
	c.serverFlag(cmd, &request.Server, "only events about this server")
	cmd.Flags().Var(pastTime{&request.Since}, "since", "only events from this time, date or while ago (90m, 7d)")
}

func eventRow(e *adminv1.Event) []string {
	person, actor := cmp.Or(e.Email, e.Person), cmp.Or(e.ActorEmail, e.Actor, e.Address)
	if e.Actor != "" && e.Actor == e.Person {
		actor = person
	}
	return []string{when(e.Time), e.Ref, e.Type, actor, person, cmp.Or(e.Server, e.Client), cmp.Or(e.Reason, list(e.Granted))}
}

func (c *cli) showEvents(page *adminv1.ListEventsResponse) error {
	return c.show(page, func() {
		rows := [][]string{{"TIME", "REF", "EVENT", "BY", "PERSON", "SERVER OR CLIENT", "REASON OR SCOPES"}}
		for _, e := range page.Events {
			rows = append(rows, eventRow(e))
		}
		tableOr(rows, "No events.")
		noteOlder(page.NextPageToken)
	})
}

func (c *cli) auditList() *cobra.Command {
	request := &adminv1.ListEventsRequest{}
	cmd := &cobra.Command{
		Use: "list [--file [FILE...]]", Short: "List sign-ins, consents, refusals, revocations and admin actions, newest first", Args: cobra.ArbitraryArgs,
		Long: "List the stored events of every replica, newest first. Issued tokens are too many to store, and are\n" +
			"only in each replica's audit file. --file searches this replica's files, or the FILEs named.\n" +
			"It needs no server, so --user must then be an email or an id.",
		Example: "  emas audit list --user dana@acme.example --server tickets --since 48h\n  emas audit list --file --user dana@acme.example --since 1h",
	}
	c.eventFilters(cmd, request)
	cmd.Flags().Var(pastTime{&request.Until}, "until", "only events before this time, date or while ago")
	pageFlags(cmd, &request.PageSize, &request.PageToken)
	inFiles := cmd.Flags().Bool("file", false, "search audit files, which also have the tokens issued")
	stored := c.admin(func(ctx context.Context, api *adminclient.Client, _ []string) error {
		page, err := api.ListEvents(ctx, request)
		if err != nil {
			return err
		}
		return c.showEvents(page)
	})
	cmd.RunE = func(cmd *cobra.Command, files []string) error {
		if *inFiles {
			return c.searchAuditFiles(cmd.Context(), files, request)
		} else if len(files) > 0 {
			return fmt.Errorf("usage: %s", cmd.UseLine())
		}
		return stored(cmd, nil)
	}
	return cmd
}

func (c *cli) searchAuditFiles(ctx context.Context, named []string, request *adminv1.ListEventsRequest) error {
	files, err := c.auditFiles(named)
	if err != nil {
		return err
	}
	filter, limit := audit.FilterOf(request), int(request.PageSize)
	if limit < 1 || limit > 1000 {
		return errors.New("--limit must be from 1 to 1000")
	}
	if user := request.User; user != "" && !strings.Contains(user, "@") && !strings.HasPrefix(user, token.PersonPrefix) {
		return errors.New("with --file, --user must be an email or an id; `emas users show` gives both")
	}
	done := progress("Reading")
	found, err := audit.Search(ctx, files, filter, request.PageToken, limit)
	if done(); err != nil {
		return err
	}
	page := &adminv1.ListEventsResponse{NextPageToken: found.Next}
	for _, e := range found.Events {
		page.Events = append(page.Events, e.Proto())
	}
	err = c.showEvents(page)
	if found.NoID {
		note("No line has that email beside an id, and some events have only the id. `emas users show` gives it.")
	}
	if found.Unread > 0 {
		note(fmt.Sprintf("Lines that could not be read: %d. `emas audit verify` finds them.", found.Unread))
	}
	return err
}

func (c *cli) auditTail() *cobra.Command {
	request := &adminv1.ListEventsRequest{PageSize: 1000}
	cmd := &cobra.Command{
		Use: "tail", Short: "Print every replica's stored events as they happen, until interrupted", Args: takes(0, 0),
		Long:    "Print every replica's stored events as they happen, until interrupted. Issued tokens are not\nstored; `emas audit list --file` finds them.",
		Example: "  emas audit tail --server tickets --since 10m",
		RunE: c.admin(func(ctx context.Context, api *adminclient.Client, _ []string) error {
			request.Since = cmp.Or(request.Since, timestamppb.New(time.Now().Add(-time.Minute)))
			if err := c.tail(ctx, api, request); !errors.Is(ctx.Err(), context.Canceled) {
				return err
			}
			return nil
		}),
	}
	c.eventFilters(cmd, request)
	return cmd
}

// An event has its time before it is committed, from its own replica's clock,
// so each poll looks this far behind the newest one seen.
const tailOverlap = 30 * time.Second

func (c *cli) tail(ctx context.Context, api *adminclient.Client, request *adminv1.ListEventsRequest) error {
	var printed map[string]bool
	for {
		request.PageToken = ""
		all, err := allPages(ctx, api.ListEvents, request, &request.PageToken)
		if err != nil {
			return err
		}
		seen := map[string]bool{}
		for _, e := range slices.Backward(all.Events) {
			if seen[e.Ref] = true; printed[e.Ref] {
				continue
			}
			if err := c.printEvent(e); err != nil {
				return err
			}
			if from := e.Time.AsTime().Add(-tailOverlap); from.After(request.Since.AsTime()) {
				request.Since = timestamppb.New(from)
			}
		}
		printed = seen
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// printEvent prints one line, which with --json is one object.
func (c *cli) printEvent(e *adminv1.Event) error {
	if !c.json {
		table([][]string{eventRow(e)})
		return nil
	}
	text, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(e)
	value := jsontext.Value(text)
	if err := cmp.Or(err, value.Compact()); err != nil {
		return err
	}
	_, err = fmt.Fprintln(printableJSON{os.Stdout}, value)
	return err
}
