package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/emas/emas/internal/adminclient"
	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/config"
	"github.com/emas/emas/internal/token"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

func (c *cli) auditKeys() *cobra.Command {
	return &cobra.Command{
		Use: "keys", Short: "Print the public keys that verify the audit file, as a JWK Set", Args: takes(0, 0),
		Example: "  emas audit keys > audit-keys.json",
		RunE: c.admin(func(ctx context.Context, api *adminclient.Client, _ []string) error {
			found, err := api.GetAuditKeys(ctx, &adminv1.GetAuditKeysRequest{})
			if err == nil {
				say(found.Jwks)
			}
			return err
		}),
	}
}

func (c *cli) auditVerify() *cobra.Command {
	var keyFiles []string
	online := c.admin(func(ctx context.Context, api *adminclient.Client, files []string) error {
		found, err := api.GetAuditKeys(ctx, &adminv1.GetAuditKeysRequest{})
		if err != nil {
			return err
		}
		keys, err := token.ParseKeys([]byte(found.Jwks))
		if err != nil {
			return err
		}
		return c.verifyAudit(files, keys)
	})
	cmd := &cobra.Command{
		Use: "verify [FILE...]", Short: "Find edited, missing, reordered or truncated lines in one replica's audit files",
		Long: "Check one replica's audit files, oldest first. With no FILE, check this replica's own.\n" +
			"It cannot find lines cut from the very end, a rewriting of those after the last checkpoint, or the removal of the oldest files.",
		Example: "  emas audit verify\n  emas audit verify --keys audit-keys.json data/audit*.jsonl",
		RunE: func(cmd *cobra.Command, files []string) error {
			if len(keyFiles) == 0 {
				return online(cmd, files)
			}
			keys := token.Keys{}
			for _, name := range keyFiles {
				text, err := os.ReadFile(name)
				if err != nil {
					return err
				}
				more, err := token.ParseKeys(text)
				if err != nil || len(more) == 0 {
					return fmt.Errorf("%s is not a JWK Set; `emas audit keys` prints one", name)
				}
				maps.Copy(keys, more)
			}
			return c.verifyAudit(files, keys)
		},
	}
	cmd.Flags().StringArrayVar(&keyFiles, "keys", nil, "a `file` from \"emas audit keys\", to verify with no server; may be repeated")
	return cmd
}

// auditFiles returns the files named, or else this replica's own.
func (c *cli) auditFiles(named []string) ([]string, error) {
	if len(named) > 0 {
		return named, nil
	}
	cfg, err := config.Peek(c.configFile)
	if err != nil {
		return nil, err
	}
	if cfg.Audit.File == config.StandardOutput {
		return nil, errors.New("the audit log goes to standard output; name a file that has one replica's lines")
	}
	return audit.Files(cfg.Audit.File)
}

func (c *cli) verifyAudit(named []string, keys token.Keys) error {
	files, err := c.auditFiles(named)
	if err != nil {
		return err
	}
	verifier := audit.Verifier{Keys: keys}
	for _, name := range files {
		file, err := os.Open(name)
		if err != nil {
			return err
		}
		if err := errors.Join(verifier.Read(name, file), file.Close()); err != nil {
			return err
		}
	}
	report := verifier.Finish()
	if c.json {
		err = printJSON(report)
	} else {
		printAuditReport(report)
	}
	if len(report.Faults) > 0 {
		return errors.New("the audit log is not intact; compare the lines named with a copy kept elsewhere")
	}
	return err
}

func printAuditReport(r audit.Report) {
	for _, f := range r.Faults {
		say(f.String() + ": " + f.Text)
	}
	for _, f := range r.Notes {
		say(f.String() + ": note: " + f.Text)
	}
	if len(r.Faults) > 0 {
		return
	}
	say(fmt.Sprintf("Intact up to the last checkpoint, at %s (lines: %d, checkpoints: %d).", when(timestamppb.New(r.SignedUntil)), r.Lines, r.Checkpoints))
	say(fmt.Sprintf("Lines after it, which nothing vouches for: %d. Any cut from the end would not show.", r.Unsigned))
}
