package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"connectrpc.com/connect"
	"github.com/spf13/cobra"
	"golang.org/x/time/rate"

	"github.com/emas/emas/internal/adminclient"
	"github.com/emas/emas/internal/backup"
	"github.com/emas/emas/internal/config"
	"github.com/emas/emas/internal/server"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

// nowAndThen returns a function that notes progress, and is silent about quick work.
func nowAndThen() func(line string) {
	sometimes := &rate.Sometimes{Interval: 2 * time.Second}
	sometimes.Do(func() {})
	return func(line string) { sometimes.Do(func() { note(line) }) }
}

func (c *cli) backupCommand() *cobra.Command {
	return &cobra.Command{
		Use: "backup FILE", Short: "Copy the store to a file, while serving", Args: takes(1, 1),
		Example: "  emas backup emas-2027-01-31.backup",
		RunE: c.admin(func(ctx context.Context, api *adminclient.Client, args []string) error {
			if _, err := os.Lstat(args[0]); err == nil {
				if err := c.confirm("this replaces " + args[0]); err != nil {
					return err
				}
			}
			summary, err := saveBackup(ctx, api, args[0])
			if err != nil {
				return fmt.Errorf("%s was not written: %w", args[0], err)
			}
			if c.json {
				return printJSON(summary)
			}
			say(fmt.Sprintf("Wrote %s, with %d records and index entries.", args[0], summary.Items))
			say("Restoring it needs the master key, which is not in it. Keep the two apart.")
			return nil
		}),
	}
}

// saveBackup reads the backup as it is written, and gives the file its name only if it is whole.
func saveBackup(ctx context.Context, api *adminclient.Client, name string) (*backup.Summary, error) {
	draft, err := os.CreateTemp(filepath.Dir(name), ".partial-backup-")
	if err != nil {
		return nil, err
	}
	defer os.Remove(draft.Name())
	defer draft.Close()
	stream, err := api.Backup(ctx, &adminv1.BackupRequest{})
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	download := &backupReader{stream: stream, progress: nowAndThen()}
	file := bufio.NewWriterSize(draft, 256<<10)
	summary, err := backup.Inspect(io.TeeReader(download, file))
	// Inspect takes a failure to receive or to write for damage, so those come first.
	err = cmp.Or(stream.Err(), file.Flush(), err, draft.Sync())
	if err := cmp.Or(err, draft.Close()); err != nil { // Windows renames no open file
		return nil, err
	}
	return summary, os.Rename(draft.Name(), name)
}

type backupReader struct {
	stream   *connect.ServerStreamForClient[adminv1.BackupResponse]
	progress func(line string)
	unread   []byte
	size     int64
}

func (r *backupReader) Read(to []byte) (int, error) {
	for len(r.unread) == 0 {
		if !r.stream.Receive() {
			return 0, cmp.Or(r.stream.Err(), io.EOF)
		}
		r.unread = r.stream.Msg().Data
		r.size += int64(len(r.unread))
		r.progress(fmt.Sprintf("%d MB so far", r.size>>20))
	}
	n := copy(to, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func (c *cli) restoreCommand() *cobra.Command {
	return &cobra.Command{
		Use: "restore FILE", Short: "Fill an empty store, of either kind, from a backup", Args: takes(1, 1),
		Long:    "Fill the empty store that the configuration names from a backup. Stop every replica first.\nEveryone has to sign in again afterwards.",
		Example: "  emas restore emas-2027-01-31.backup",
		RunE: func(cmd *cobra.Command, args []string) error {
			cfg, err := config.Load(c.configFile)
			if err != nil {
				return err
			}
			file, err := os.Open(args[0])
			if err != nil {
				return err
			}
			defer file.Close()
			progress := nowAndThen()
			summary, err := server.Restore(cmd.Context(), server.Options{Config: cfg, Logger: c.logger()}, file, func(done, total int) {
				progress(fmt.Sprintf("%d of %d restored", done, total))
			})
			if err != nil {
				return fmt.Errorf("restore %s: %w", args[0], err)
			}
			if summary.Issuer != cfg.Issuer {
				note("The backup is of " + summary.Issuer + ", but the issuer here is " + cfg.Issuer + ".")
			}
			if c.json {
				return printJSON(summary)
			}
			say(fmt.Sprintf("Restored %d records and index entries. The keys are new, and everyone must sign in again.", summary.Items))
			say(fmt.Sprintf("Changes from %s until the old store stopped are lost. Before letting people in, replay that period's:", summary.Taken.Format(time.RFC3339)))
			say("  - offboardings, from HR, SCIM and admins; until then those people are not blocked")
			say("  - rotations of client secrets and server credentials; replaced ones work again, and new ones do not")
			say("  - policy changes and approvals")
			say("The old replicas' audit files list them.")
			return nil
		},
	}
}
