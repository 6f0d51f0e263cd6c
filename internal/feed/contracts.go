package feed

import (
	"connectrpc.com/connect"

	"github.com/emas/emas/internal/policy"
	"github.com/emas/emas/internal/registry"
)

// approvedTools returns the digests for a pinned server. It reads the store only after an approval.
func (w *watcher) approvedTools(state *registry.State, server *policy.Server) (map[string]string, error) {
	var revision uint64
	if server.Enforcement.GetPinned() {
		revision = state.ContractRevision(server.Resource)
	}
	switch revision {
	case 0:
		w.approval = 0
		return nil, nil
	case w.approval:
		return w.rules.ApprovedTools, nil
	}
	approved, err := w.Registry.ApprovedContract(w.request.Context(), server.Resource)
	if err != nil {
		w.Logger.Warn("cannot read an approved contract", "server", server.Name, "error", err)
		return nil, connect.NewError(connect.CodeUnavailable, errUnavailable)
	}
	w.approval = revision
	return approved.Digests(), nil
}
