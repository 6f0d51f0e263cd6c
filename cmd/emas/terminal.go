package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/term"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// printable escapes what could move the cursor or disguise text, since names come from outside.
func printable(s string) string {
	var out strings.Builder
	for _, r := range s {
		if unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

// printableJSON takes whole JSON texts, and does for them what printable does.
// Encoders leave DEL, C1 controls and bidi overrides as they are.
type printableJSON struct{ to io.Writer }

func (w printableJSON) Write(text []byte) (int, error) {
	out := make([]byte, 0, len(text))
	for _, r := range string(text) {
		if unicode.IsGraphic(r) || r == '\n' { // a bare newline is never in a string
			out = utf8.AppendRune(out, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	if _, err := w.to.Write(out); err != nil {
		return 0, err
	}
	return len(text), nil
}

// say prints one line.
func say(line string) { fmt.Println(printable(line)) }

// note prints one line that is not part of the command's result.
func note(line string) { fmt.Fprintln(os.Stderr, printable(line)) }

// table prints rows in aligned columns.
func table(rows [][]string) {
	var aligned strings.Builder
	w := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = printable(cell)
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	_ = w.Flush()
	var trimmed strings.Builder
	for line := range strings.Lines(aligned.String()) {
		trimmed.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	fmt.Print(trimmed.String())
}

// tableOr prints a table, or the note if it has only its heading.
func tableOr(rows [][]string, empty string) {
	if len(rows) == 1 {
		note(empty)
		return
	}
	table(rows)
}

// progress shows on a terminal how long work has taken, once it is slow. Call done before printing.
func progress(doing string) (done func()) {
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		return func() {}
	}
	const clearLine = "\r\x1b[K"
	began, stop := time.Now(), make(chan struct{})
	var shown sync.WaitGroup
	shown.Go(func() {
		for {
			select {
			case <-stop:
				fmt.Fprint(os.Stderr, clearLine)
				return
			case <-time.After(time.Second):
				fmt.Fprintf(os.Stderr, "%s%s... %v", clearLine, doing, time.Since(began).Round(time.Second))
			}
		}
	})
	return func() {
		close(stop)
		shown.Wait()
	}
}

// facts prints labels and values, leaving out the labels that have no value.
func facts(pairs ...[]string) {
	table(slices.DeleteFunc(pairs, func(pair []string) bool { return pair[1] == "" }))
}

func list(values []string) string { return strings.Join(values, ", ") }

func when(t *timestamppb.Timestamp) string {
	if t == nil {
		return ""
	}
	return t.AsTime().Local().Format(time.DateTime + " MST")
}

// show prints an RPC's response as JSON or, without --json, in words.
func (c *cli) show(response proto.Message, words func()) error {
	if !c.json {
		words()
		return nil
	}
	text, err := protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}.Marshal(response)
	if err != nil {
		return err
	}
	return printJSON(jsontext.Value(text))
}

func printJSON[Value any](value Value) error {
	text, err := json.Marshal(value, jsontext.WithIndent("  "))
	if err == nil {
		_, err = fmt.Fprintf(printableJSON{os.Stdout}, "%s\n", text)
	}
	return err
}

// confirm asks before going on. With no terminal to ask at, it needs --yes.
func (c *cli) confirm(consequence string) error {
	if c.yes {
		return nil
	}
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return errors.New(consequence + "; add --yes to go ahead")
	}
	fmt.Fprintf(os.Stderr, "Careful: %s. Go ahead? [y/N] ", printable(consequence))
	answer, _ := bufio.NewReader(os.Stdin).ReadString('\n')
	if !slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer))) {
		return errors.New("nothing was changed")
	}
	return nil
}

// logger writes a long-running command's log to standard error.
func (c *cli) logger() *slog.Logger {
	if c.json {
		return slog.New(slog.NewJSONHandler(printableJSON{os.Stderr}, nil))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, nil))
}
