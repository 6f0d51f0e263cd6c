package certfile_test

import (
	"bytes"
	"log/slog"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/emas/emas/internal/certfile"
	"github.com/emas/emas/internal/need"
)

func TestRenewal(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		file, _ := need.Certificate(t)
		config, err := certfile.Config(file, file, slog.New(slog.DiscardHandler))
		if err != nil {
			t.Fatal(err)
		}
		served := func(change error) []byte {
			time.Sleep(certfile.Interval)
			certificate, err := config.GetCertificate(nil)
			if change != nil || err != nil {
				t.Fatal(change, err)
			}
			return certificate.Certificate[0]
		}
		first := served(nil)
		if !bytes.Equal(first, served(os.WriteFile(file, []byte("half written"), 0o600))) {
			t.Error("a broken file replaced the certificate")
		}
		if _, err := certfile.Config(file, file, nil); err == nil {
			t.Error("a broken file was accepted at the start")
		}
		renewed, _ := need.Certificate(t)
		if bytes.Equal(first, served(os.Rename(renewed, file))) {
			t.Error("the renewal is not served")
		}
	})
}
