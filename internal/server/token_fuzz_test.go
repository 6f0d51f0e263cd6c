package server_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/emas/emas/internal/emastest"
)

func FuzzRefreshToken(f *testing.F) {
	e := emastest.Start(f, emastest.Options{})
	id, _, _ := strings.Cut(e.Flow(emastest.Dana).Tokens().RefreshToken, ".")
	f.Add(".1.")
	f.Add(".18446744073709551616.AAAA")
	f.Fuzz(func(t *testing.T, rest string) {
		if reply := e.With(t).Refresh(id + rest); reply.Status != http.StatusBadRequest {
			t.Errorf("a made-up token for a real grant got %v", reply)
		}
	})
}
