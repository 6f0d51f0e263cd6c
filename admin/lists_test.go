package admin

import (
	"slices"
	"strings"
	"testing"

	"connectrpc.com/connect"

	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

// A token is refused as the caller's mistake, or else leads once through every name after its own.
func FuzzPageTokens(f *testing.F) {
	f.Add("wiki tickets mail", "", uint32(1))
	f.Add("wiki tickets mail é \xff", pageToken("mail"), uint32(2))
	f.Add("wiki tickets", pageToken("removed"), uint32(0))
	f.Add("wiki", "not a token", uint32(1<<31))
	f.Fuzz(func(t *testing.T, text, token string, size uint32) {
		if back, err := cursorOf(pageToken(text)); err != nil || back != text {
			t.Fatalf("a cursor came back as %q, %v", back, err)
		}
		want := slices.Compact(slices.Sorted(slices.Values(strings.Fields(text))))
		names := slices.Clone(want)
		slices.Reverse(names)
		after, bad := cursorOf(token)
		want = slices.DeleteFunc(want, func(name string) bool { return name <= after })
		for request := (&adminv1.ListRolesRequest{PageSize: size, PageToken: token}); ; {
			page, next, err := pageOf(names, func(name string) string { return name }, request)
			if bad != nil {
				if connect.CodeOf(err) != connect.CodeInvalidArgument || len(page) > 0 {
					t.Fatalf("a bad token gave %q, %v", page, err)
				}
				return
			}
			n := min(len(want), pageSize(size))
			if err != nil || !slices.Equal(page, want[:n]) || (next == "") != (n == len(want)) {
				t.Fatalf("got %q and then %q, %v; want the first %d of %q", page, next, err, n, want)
			}
			if want, request.PageToken = want[n:], next; next == "" {
				return
			}
		}
	})
}
