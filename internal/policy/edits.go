package policy

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	policyv1 "github.com/emas/emas/proto/emas/policy/v1"
)

// Edits lists how one document differs from another, an entry to a line, such as "change role support: members".
func Edits(old, now *policyv1.Policy) []string {
	edits := slices.Concat(
		entryEdits("server", old.Servers, now.Servers, (*policyv1.Server).GetName),
		entryEdits("client", old.Clients, now.Clients, clientName),
		entryEdits("role", old.Roles, now.Roles, (*policyv1.Role).GetName),
	)
	for _, key := range changedKeys(old, now) {
		if !slices.Contains([]string{"servers", "clients", "roles"}, key) {
			edits = append(edits, "change "+key)
		}
	}
	if len(edits) == 0 && !proto.Equal(old, now) {
		return []string{"change the order of entries"}
	}
	return edits
}

func entryEdits[Entry proto.Message](what string, old, now []Entry, name func(Entry) string) []string {
	var edits []string
	left := map[string]Entry{}
	for _, e := range old {
		left[name(e)] = e
	}
	for _, e := range now {
		if was, ok := left[name(e)]; !ok {
			edits = append(edits, fmt.Sprintf("add %s %s", what, name(e)))
		} else if !proto.Equal(was, e) {
			edits = append(edits, fmt.Sprintf("change %s %s: %s", what, name(e), strings.Join(changedKeys(was, e), ", ")))
		}
		delete(left, name(e))
	}
	for _, e := range old {
		if _, gone := left[name(e)]; gone {
			edits = append(edits, fmt.Sprintf("remove %s %s", what, name(e)))
		}
	}
	return edits
}

func changedKeys(old, now proto.Message) []string {
	var keys []string
	a, b := old.ProtoReflect(), now.ProtoReflect()
	for i := range a.Descriptor().Fields().Len() {
		if field := a.Descriptor().Fields().Get(i); a.Has(field) != b.Has(field) || !a.Get(field).Equal(b.Get(field)) {
			keys = append(keys, string(field.Name()))
		}
	}
	return keys
}
