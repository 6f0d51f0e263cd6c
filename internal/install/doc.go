// Package install gets emas in each way that a user can, and runs what it got.
// It has only tests, which need the modules to have been downloaded and use no network.
//
//	go test ./internal/install                       # the quick ones
//	go test ./internal/install -v -timeout 1h -slow  # also the archives, `go install` and the image's build, from the last commit
package install
