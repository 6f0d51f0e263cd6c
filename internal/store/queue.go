package store

import (
	"context"
	"errors"
	"runtime"
)

// ErrClosed means that the driver has been closed.
var ErrClosed = errors.New("the store is closed")

const largestGroup = 256

// A Queue lets a driver serve all waiting callers with one fsync or one round
// trip. It has no timer, so a lone caller never waits for company.
type Queue[Job any] struct {
	waiting chan queued[Job]
	closing chan struct{}
	closed  chan struct{}
}

type queued[Job any] struct {
	job  Job
	done chan struct{}
}

// NewQueue starts a goroutine that passes groups of jobs to run.
func NewQueue[Job any](run func([]Job)) *Queue[Job] {
	q := &Queue[Job]{make(chan queued[Job], largestGroup), make(chan struct{}), make(chan struct{})}
	go func() {
		defer close(q.closed)
		for {
			select {
			case first := <-q.waiting:
				q.runGroup(first, run)
			case <-q.closing:
				return
			}
		}
	}()
	return q
}

func (q *Queue[Job]) runGroup(first queued[Job], run func([]Job)) {
	runtime.Gosched() // lets the callers that are ready to run join the group
	jobs, done := []Job{first.job}, []chan struct{}{first.done}
	for len(jobs) < largestGroup && len(q.waiting) > 0 {
		next := <-q.waiting
		jobs, done = append(jobs, next.job), append(done, next.done)
	}
	run(jobs)
	for _, c := range done {
		close(c)
	}
}

// Do returns nil once the job has run. After an error it may still run, so the
// caller must leave it alone.
func (q *Queue[Job]) Do(ctx context.Context, job Job) error {
	item := queued[Job]{job, make(chan struct{})}
	for send := q.waiting; ; send = nil {
		select {
		case send <- item:
		case <-item.done:
			return nil
		case <-q.closed:
			return ErrClosed
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Close waits for the group that is running, and fails the jobs behind it.
func (q *Queue[Job]) Close() {
	close(q.closing)
	<-q.closed
}
