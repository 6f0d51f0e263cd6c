package server

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/journal"
	"github.com/emas/emas/internal/privatefile"
	"github.com/emas/emas/internal/registry"
	"github.com/emas/emas/internal/revocation"
	"github.com/emas/emas/internal/store"
)

// A sighting is what a replica last saw in Redis. It is kept in data_dir,
// because a store cannot tell that it has gone back in time.
type sighting struct {
	Deployment string       `json:"deployment"`
	Revision   uint64       `json:"revision"`
	Entry      journal.Mark `json:"entry"`
}

// code is what an admin gives to accept a loss. An entry that had been trimmed has no digest.
func (s sighting) code() string { return cmp.Or(s.Entry.Digest, strconv.FormatUint(s.Revision, 10)) }

// The deployment's id tells its data from that of a fresh start.
const deployments store.Table[string] = "deployment"

const deploymentID = "id"

func (s *Server) sightingFile() string { return filepath.Join(s.options.Config.DataDir, "redis.seen") }

// A continuity is how Redis compares with the last sighting.
type continuity struct {
	last       sighting
	deployment string
	broken     bool // and an admin has accepted that
}

// checkContinuity refuses a Redis that has lost what this replica saw in it.
// It comes before anything is written.
func (s *Server) checkContinuity(ctx context.Context, db *store.Store) (*continuity, error) {
	c := &continuity{}
	text, err := os.ReadFile(s.sightingFile())
	if err == nil {
		if err = json.Unmarshal(text, &c.last); err == nil && c.last.Deployment == "" {
			err = errors.New("it names no deployment")
		}
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("read %s: %w; delete it to trust Redis as it is", s.sightingFile(), err)
	}
	revision, signedOut, revisionErr := registry.StoredRevision(ctx, db)
	survives, entryErr := c.last.Entry.Survives(ctx, db)
	if err := errors.Join(revisionErr, entryErr); err != nil {
		return nil, err
	}
	err = db.Update(ctx, func(tx *store.Tx) error {
		c.deployment = cmp.Or(c.last.Deployment, rand.Text())
		stored, err := deployments.Get(tx, deploymentID)
		if err == nil {
			c.deployment = *stored
		} else if !errors.Is(err, store.ErrNotFound) {
			return err
		}
		// A restore, or another replica's acceptance, has since signed everyone out.
		fault := c.fault(revision, survives || signedOut > c.last.Revision)
		if c.broken = fault != ""; c.broken && s.options.AcceptDataLoss != c.last.code() {
			return fmt.Errorf("redis %s, so it may have forgotten revocations; check redis.addrs and redis.prefix, bring its data back, "+
				"or use `emas restore`; to go on with it as it is, which signs everyone out, run `emas serve --accept-data-loss %s`", fault, c.last.code())
		}
		if stored != nil {
			return nil
		}
		tx.Critical()
		return deployments.Put(tx, deploymentID, &c.deployment, time.Time{})
	})
	if err == nil && revision == 0 {
		s.options.Logger.Warn("Redis has no data under this prefix, so this is a new deployment with new keys")
	}
	return c, err
}

func (c *continuity) fault(revision uint64, upToDate bool) string {
	switch {
	case c.last == sighting{}:
		return ""
	case revision == 0:
		return "is empty, but this replica has used it before"
	case c.deployment != c.last.Deployment:
		return "holds another deployment than this replica last saw"
	case !upToDate:
		return "has gone back to before a change that this replica saw"
	}
	return ""
}

// keepContinuity acts on an accepted loss, and keeps the sighting up to date.
func (s *Server) keepContinuity(ctx context.Context, c *continuity) error {
	reg := s.services.Registry
	reg.Journal.OnLoss = s.lost
	if c.broken {
		if err := s.acceptLoss(ctx, c.last); err != nil {
			return fmt.Errorf("accept the loss: %w", err)
		}
	}
	look := func() sighting { return sighting{c.deployment, reg.Cached().Revision, reg.Journal.Mark()} }
	written, pending := c.last, look()
	write := func(seen sighting) error {
		if seen == written {
			return nil
		}
		text, err := json.Marshal(seen)
		if err == nil {
			err = privatefile.Replace(s.sightingFile(), text)
		}
		if err == nil {
			written = seen
		}
		return err
	}
	if err := write(pending); err != nil {
		return err
	}
	// It runs a second behind, since the newest entry may be neither replicated nor acknowledged.
	s.every(time.Second, "note what Redis holds", func(context.Context) error {
		seen := pending
		pending = look()
		return write(seen)
	})
	s.lastly = func() error { return write(look()) }
	return nil
}

// acceptLoss ends every token and grant, since any of them may have been revoked.
func (s *Server) acceptLoss(ctx context.Context, last sighting) error {
	v := s.services
	by := audit.Event{Type: "store.loss_accepted", Actor: "emas", Reason: "emas was started with --accept-data-loss"}
	if err := v.Directory.RaiseEpochs(ctx); err != nil {
		return err
	}
	if err := v.Registry.Outrun(ctx, by, registry.Leap(last.Revision)); err != nil {
		return err
	}
	if err := s.signEveryoneOut(ctx, by); err != nil {
		return err
	}
	s.options.Logger.Warn("went on with a Redis that has lost data; apply the policy and offboard recent leavers again")
	return v.Registry.Journal.CatchUp(ctx)
}

func (s *Server) signEveryoneOut(ctx context.Context, by audit.Event) error {
	return s.services.Store.Update(ctx, func(tx *store.Tx) error { return s.services.Registry.Revoke(tx, by, revocation.All()) })
}

// lost raises the alarm after a failover has lost changes, and makes up for those that could not be put back.
func (s *Server) lost(ctx context.Context, loss journal.Loss) error {
	v := s.services
	event := audit.Event{Type: "store.changes_lost", Actor: "emas", Reason: fmt.Sprintf("Redis lost %d log entries, which were put back", loss.Entries)}
	var err error
	if len(loss.Overtaken) == 0 {
		// Not through the registry, or it would overtake what another replica has still to put back.
		err = v.Store.Update(ctx, func(tx *store.Tx) error {
			tx.Critical()
			return v.Audit.Record(tx, event)
		})
	} else {
		event.Reason += fmt.Sprintf(" but for %d records that had changed since; repeat recent offboardings and changes to policy, keys and secrets", len(loss.Overtaken))
		err = errors.Join(v.Directory.RevokeOvertaken(ctx, event, loss), v.Registry.Outrun(ctx, event, v.Registry.Cached().Revision))
		// That record held the revocations of clients, servers and roles.
		if slices.Contains(loss.Overtaken, registry.RecordKey()) {
			err = errors.Join(err, s.signEveryoneOut(ctx, event))
		}
	}
	if err == nil {
		s.metrics.Lost()
		s.options.Logger.Error(event.Reason, "records", loss.Overtaken[:min(len(loss.Overtaken), 20)])
	}
	return err
}
