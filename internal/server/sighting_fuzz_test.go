package server

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/emas/emas/internal/store"
	"github.com/emas/emas/internal/store/boltstore"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

// A replica that has the file has used Redis before. However it is damaged, an empty store is refused.
func FuzzSightingFile(f *testing.F) {
	f.Add(`{"deployment":"A","revision":7,"entry":{"number":3,"digest":"00ff"}}`)
	f.Add(`{"deployment":"A","revision":7}`)
	f.Add(`{}`)
	f.Add(`null`)
	f.Add(``)
	s := &Server{options: Options{Config: &configv1.Config{DataDir: f.TempDir()}, Logger: slog.New(slog.DiscardHandler)}}
	driver, err := boltstore.Open(filepath.Join(f.TempDir(), "db"))
	if err != nil {
		f.Fatal(err)
	}
	defer driver.Close()
	f.Fuzz(func(t *testing.T, text string) {
		if err := os.WriteFile(s.sightingFile(), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := s.checkContinuity(t.Context(), &store.Store{Driver: driver})
		if err == nil || !strings.Contains(err.Error(), "is empty") && !strings.Contains(err.Error(), "delete it") {
			t.Errorf("%q gives %v", text, err)
		}
	})
}
