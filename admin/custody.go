package admin

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"time"

	"connectrpc.com/connect"

	"github.com/emas/emas/internal/backup"
	"github.com/emas/emas/internal/keys"
	"github.com/emas/emas/internal/store"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

// ListKeys implements the RPC.
func (a *API) ListKeys(ctx context.Context, _ *adminv1.ListKeysRequest) (*adminv1.ListKeysResponse, error) {
	ring, response := callFrom(ctx).state.Keys, &adminv1.ListKeysResponse{SealedUnder: "master_key"}
	if ring.UnderNext {
		response.SealedUnder = "keys.next_master_key"
	}
	for _, k := range ring.Keys(time.Now()) {
		response.Keys = append(response.Keys, &adminv1.SigningKey{
			Id: k.JWK.KeyID, Algorithm: k.JWK.Algorithm, State: k.State, SignsFrom: timestamp(k.From), PublishedUntil: timestamp(k.Until),
		})
	}
	return response, nil
}

// GetAuditKeys implements the RPC.
func (a *API) GetAuditKeys(ctx context.Context, _ *adminv1.GetAuditKeysRequest) (*adminv1.GetAuditKeysResponse, error) {
	jwks, err := callFrom(ctx).state.Keys.AuditJWKS()
	return &adminv1.GetAuditKeysResponse{Jwks: string(jwks)}, err
}

// RotateKeys implements the RPC.
func (a *API) RotateKeys(ctx context.Context, r *adminv1.RotateKeysRequest) (*adminv1.RotateKeysResponse, error) {
	by := callFrom(ctx).by
	by.Reason = r.Reason
	switch {
	case len(r.Reason) > 1000:
		return nil, fail(connect.CodeInvalidArgument, "the reason is over 1000 bytes")
	case r.Emergency:
		err := a.Registry.WithdrawKeys(ctx, by, r.ReplaceSecret)
		return &adminv1.RotateKeysResponse{SignsFrom: timestamp(time.Now())}, err
	case r.ReplaceSecret:
		return nil, fail(connect.CodeInvalidArgument, "only an emergency rotation replaces the ring's secret, because that signs everyone out")
	}
	from, err := a.Registry.PublishKeys(ctx, by, a.KeySchedule)
	return &adminv1.RotateKeysResponse{SignsFrom: timestamp(from)}, err
}

// RotateMasterKey implements the RPC.
func (a *API) RotateMasterKey(ctx context.Context, _ *adminv1.RotateMasterKeyRequest) (*adminv1.RotateMasterKeyResponse, error) {
	err := a.Registry.RotateMaster(ctx, callFrom(ctx).by)
	if errors.Is(err, keys.ErrNoNextMaster) {
		return nil, connect.NewError(connect.CodeFailedPrecondition, err)
	}
	return &adminv1.RotateMasterKeyResponse{}, err
}

// Backup implements the RPC. It is audited first, since even part of a backup discloses data.
func (a *API) Backup(ctx context.Context, _ *adminv1.BackupRequest, stream *connect.ServerStream[adminv1.BackupResponse]) error {
	by, db := callFrom(ctx).by, a.Directory.Store
	by.Type = "backup.started"
	err := db.Update(ctx, func(tx *store.Tx) error {
		tx.Critical() // a full Redis is when a backup is wanted
		return a.Audit.Record(tx, by)
	})
	if err == nil {
		err = stream.Send(nil) // the headers, so that the caller waits for a store that is slow to copy
	}
	if err == nil {
		out := bufio.NewWriterSize(backupStream{stream}, 256<<10)
		err = cmp.Or(backup.Write(ctx, out, db, a.Registry, a.Config.Issuer), out.Flush())
	}
	if err != nil {
		a.Logger.Error("a backup failed", "error", err)
		return connect.NewError(connect.CodeUnavailable, err)
	}
	return nil
}

type backupStream struct {
	*connect.ServerStream[adminv1.BackupResponse]
}

func (s backupStream) Write(data []byte) (int, error) {
	return len(data), s.Send(&adminv1.BackupResponse{Data: data})
}
