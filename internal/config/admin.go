package config

import (
	"github.com/emas/emas/internal/problem"
	configv1 "github.com/emas/emas/proto/emas/config/v1"
)

func checkAdmin(_ *configv1.Config, _ *problem.List) {}
