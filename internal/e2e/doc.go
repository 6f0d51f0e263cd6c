// Package e2e tests emas as a whole: against software written by others, in a
// real browser, and as a real process that can be killed.
//
// A test that needs Redis, Chromium, or Node.js with `npm ci` run in
// internal/emastest/node, skips without it, and fails instead when CI=true.
//
// To look at every page in light, dark and phone width:
//
//	go test ./internal/e2e -run TestPages -screenshots /tmp/pages
package e2e
