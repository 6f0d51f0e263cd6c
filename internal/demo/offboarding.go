package demo

import configv1 "github.com/emas/emas/proto/emas/config/v1"

func configureOffboarding(*configv1.Config) {}

func (t *tour) offboardingSteps() []stop { return nil }
