package telemetry

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/emas/emas/internal/store"
)

type observedDriver struct {
	store.Driver
	metrics *Metrics
}

// Driver returns a driver that measures d's commits, and traces those of a traced request.
func (m *Metrics) Driver(d store.Driver) store.Driver { return &observedDriver{d, m} }

func (d *observedDriver) Commit(ctx context.Context, b *store.Batch) error {
	began, kind, result := time.Now(), "routine", "ok"
	if b.Critical {
		kind = "critical"
	}
	err := d.Driver.Commit(ctx, b)
	if errors.Is(err, store.ErrConflict) {
		result = "conflict"
	} else if err != nil {
		result = "error"
	}
	d.metrics.commits.WithLabelValues(kind, result).Observe(time.Since(began).Seconds())
	if request := trace.SpanFromContext(ctx); request.IsRecording() {
		_, span := request.TracerProvider().Tracer(scope).Start(ctx, "commit", trace.WithTimestamp(began),
			trace.WithAttributes(attribute.String("emas.commit.kind", kind), attribute.String("emas.commit.result", result)))
		span.End()
	}
	return err
}
