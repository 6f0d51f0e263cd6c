// Package faults runs emas as real processes under steady traffic, breaks one
// thing at a time, and judges what its clients saw. It has only tests, for Linux.
//
//	go test ./internal/faults                                        # each fault once
//	go test ./internal/faults -v -timeout 1h -run Faults -faults 100 # with -seed N for another order
//	go test ./internal/faults -v -timeout 1h -run Soak -soak 10m
//	go test ./internal/faults -v -timeout 1h -run Largest -large     # the design size and the largest policy
package faults
