package server

import (
	"encoding/base64"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"gopkg.in/natefinch/lumberjack.v2"

	"github.com/emas/emas/admin"
	"github.com/emas/emas/internal/audit"
	"github.com/emas/emas/internal/config"
	"github.com/emas/emas/internal/keys"
	"github.com/emas/emas/internal/store"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

// startCustody wires the rotation of keys, and backups.
func (s *Server) startCustody(_ *admin.API) error { return nil }

func masterKey(cfg *configv1.Config) (*keys.Sealer, error) {
	if err := os.MkdirAll(cfg.DataDir, 0o700); err != nil {
		return nil, fmt.Errorf("data_dir: %w", err)
	}
	if cfg.MasterKey != "" {
		return keys.ParseMaster(cfg.MasterKey)
	}
	file := filepath.Join(cfg.DataDir, "master.key")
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

func (s *Server) openAudit(db *store.Store) (*audit.Log, error) {
	cfg := s.options.Config.Audit
	var out io.Writer = os.Stdout
	if cfg.File != config.StandardOutput {
		file := &lumberjack.Logger{Filename: cfg.File, MaxSize: 100, MaxBackups: int(cfg.GetKeepFiles())}
		if _, err := file.Write(nil); err != nil {
			return nil, fmt.Errorf("audit.file: %w", err)
		}
		out, s.closers = file, append(s.closers, file.Close)
	}
	log := audit.New(db, cfg.Retention.AsDuration(), out, s.options.Logger)
	s.closers = append(s.closers, log.Close)
	return log, nil
}
