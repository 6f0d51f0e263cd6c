package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/emas/emas/internal/adminclient"
	"github.com/emas/emas/internal/report"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

var reportFormats = map[string]func(io.Writer, *adminv1.GetReportResponse) error{
	".html": report.HTML,
	".csv":  report.CSV,
	".json": func(w io.Writer, r *adminv1.GetReportResponse) error {
		text, err := protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true, Multiline: true}.Marshal(r)
		if err == nil {
			_, err = w.Write(text)
		}
		return err
	},
}

func (c *cli) reportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "report [FILE...]", Short: "Write the answers to a security review as HTML, JSON or CSV",
		Long:    "Write the answers to a security review. Each FILE ends in .html, .json or .csv. The default is report.html, or standard output with --json.",
		Example: "  emas report\n  emas report review.html review.csv --server tickets",
	}
	servers := cmd.Flags().StringSlice("server", nil, "only these servers")
	cmd.RunE = c.admin(func(ctx context.Context, api *adminclient.Client, files []string) error {
		if len(files) == 0 && !c.json {
			files = []string{"report.html"}
		}
		review, err := api.GetReport(ctx, &adminv1.GetReportRequest{Servers: *servers})
		if err != nil {
			return err
		}
		for _, file := range files {
			if err := writeReport(file, review); err != nil {
				return err
			}
		}
		return c.show(review, func() { say("Wrote " + list(files) + ".") })
	})
	return cmd
}

func writeReport(file string, review *adminv1.GetReportResponse) error {
	write := reportFormats[strings.ToLower(filepath.Ext(file))]
	if write == nil {
		return fmt.Errorf("%s must end in .html, .json or .csv; to choose a server, use --server", file)
	}
	var text bytes.Buffer
	if err := write(&text, review); err != nil {
		return err
	}
	return os.WriteFile(file, text.Bytes(), 0o600)
}
