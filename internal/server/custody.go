package server

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/emas/emas/admin"
	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/backup"
	"github.com/emas/emas/internal/config"
	"github.com/emas/emas/internal/directory"
	"github.com/emas/emas/internal/keys"
	"github.com/emas/emas/internal/store"
	"github.com/emas/emas/internal/token"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

// startCustody wires the rotation of keys, and the audit file's checkpoints.
func (s *Server) startCustody(api *admin.API) {
	reg := s.services.Registry
	api.KeySchedule = config.KeySchedule(s.options.Config)
	s.signAudit()
	s.every(time.Minute, "rotate the signing keys", func(ctx context.Context) error {
		return reg.TendKeys(ctx, api.KeySchedule, time.Now())
	})
}

func (s *Server) signAudit() {
	s.services.Audit.SignWith(func() *token.Signer { return s.services.Registry.Cached().Keys.Signer(token.ES256) })
}

func masterKeyFile(cfg *configv1.Config) string { return filepath.Join(cfg.DataDir, "master.key") }

func masterKey(cfg *configv1.Config) (*keys.Master, error) {
	master, err := currentMasterKey(cfg)
	if err != nil || cfg.Keys.GetNextMasterKey() == "" {
		return master, err
	}
	next, err := keys.ParseMaster(cfg.Keys.NextMasterKey)
	if err != nil {
		return nil, err
	}
	return master.WithNext(next), nil
}

func currentMasterKey(cfg *configv1.Config) (*keys.Master, error) {
	if err := os.MkdirAll(cfg.DataDir, 0o700); err != nil {
		return nil, fmt.Errorf("data_dir: %w", err)
	}
	if cfg.MasterKey != "" {
		return keys.ParseMaster(cfg.MasterKey)
	}
	file := masterKeyFile(cfg)
	if exists(storeFile(cfg)) && !exists(file) {
		return nil, fmt.Errorf("%s is sealed under a master key, but %s is missing; restore it, or set master_key", storeFile(cfg), file)
	}
	text, err := secretFile(file, base64.StdEncoding.EncodeToString(keys.NewSecret()))
	if err != nil {
		return nil, err
	}
	master, err := keys.ParseMaster(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return master, nil
}

func (s *Server) openAudit(db *store.Store) (log *audit.Log, err error) {
	cfg := s.options.Config.Audit
	if cfg.File == config.StandardOutput {
		log = audit.New(db, cfg.Retention.AsDuration(), os.Stdout, s.options.Logger)
	} else if log, err = audit.Open(db, cfg.Retention.AsDuration(), cfg.File, int(cfg.GetKeepFiles()), s.options.Logger); err != nil {
		return nil, fmt.Errorf("audit.file: %w", err)
	}
	s.closers = append(s.closers, log.Close)
	return log, nil
}

// Restore puts a backup into the configured store, which must be empty and
// have no emas running on it. It tells progress how far it has come.
func Restore(ctx context.Context, o Options, file io.ReadSeeker, progress func(done, total int)) (_ *backup.Summary, err error) {
	cfg := o.Config
	if cfg.MasterKey == "" && !exists(masterKeyFile(cfg)) {
		return nil, fmt.Errorf("a backup needs the master key that it was made under; set master_key, or put the key in %s", masterKeyFile(cfg))
	}
	master, err := masterKey(cfg)
	if err != nil {
		return nil, err
	}
	b, err := backup.Open(file, master)
	if err != nil {
		return nil, err
	}
	roots, err := config.RootCAs(cfg)
	if err != nil {
		return nil, err
	}
	db, err := openStore(ctx, cfg, roots, o.Logger)
	if err != nil {
		return nil, err
	}
	s := &Server{options: o, stop: func() {}, closers: []func() error{db.Close}}
	defer func() { err = errors.Join(err, s.Close()) }()
	// Before the audit file is touched, since a running replica may be writing to it.
	if err := b.Begin(ctx, db); err != nil {
		return nil, err
	}
	log, err := s.openAudit(db)
	if err != nil {
		return nil, err
	}
	people := backup.Mender{Picks: directory.PersonAt, Mend: directory.Restored}
	return b.Summary, b.Restore(ctx, db, log, people, func(done int) { progress(done, b.Items) })
}
