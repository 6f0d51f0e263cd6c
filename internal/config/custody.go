package config

import (
	"cmp"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/emas/emas/internal/keys"
	"github.com/emas/emas/internal/problem"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

// KeySchedule returns when signing keys rotate.
func KeySchedule(cfg *configv1.Config) keys.Schedule {
	return keys.Schedule{
		Every: cmp.Or(cfg.Keys.GetRotateEvery(), durationpb.New(90*day)).AsDuration(),
		Ahead: cmp.Or(cfg.Keys.GetPublishAhead(), durationpb.New(6*time.Hour)).AsDuration(),
	}
}

func checkCustody(cfg *configv1.Config, problems *problem.List) {
	s := KeySchedule(cfg)
	if s.Every < day {
		problems.Add("keys.rotate_every", "must be at least 1d")
	}
	if s.Ahead < time.Hour || s.Ahead > day {
		problems.Add("keys.publish_ahead", "must be from 1h to 1d, so that servers which cache the keys have a new one before it is used")
	}
	if next := cfg.Keys.GetNextMasterKey(); next != "" {
		if _, err := keys.ParseMaster(next); err != nil {
			problems.Add("keys.next_master_key", "must be 32 bytes in base64; make one with `openssl rand -base64 32`")
		}
	}
}
