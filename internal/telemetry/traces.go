package telemetry

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

const scope = "emas"

// Traces sends spans to a collector, by OTLP over HTTP.
type Traces struct {
	provider *sdktrace.TracerProvider
	tracer   trace.Tracer
}

// StartTraces returns nil unless the standard OTEL_ variables name a collector.
func StartTraces(ctx context.Context) (*Traces, error) {
	if os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT")+os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") == "" ||
		strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") || os.Getenv("OTEL_TRACES_EXPORTER") == "none" {
		return nil, nil
	}
	about, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", "emas")), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	exporter, err := otlptracehttp.New(ctx)
	if err != nil {
		return nil, fmt.Errorf("start tracing: %w", err)
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithResource(about), sdktrace.WithSpanProcessor(oursOnly{sdktrace.NewBatchSpanProcessor(exporter)}))
	return &Traces{provider, provider.Tracer(scope)}, nil
}

// oursOnly drops the spans of libraries, whose errors can quote a request.
type oursOnly struct{ sdktrace.SpanProcessor }

func (p oursOnly) OnEnd(span sdktrace.ReadOnlySpan) {
	if span.InstrumentationScope().Name == scope {
		p.SpanProcessor.OnEnd(span)
	}
}

// Close sends the spans that are waiting.
func (t *Traces) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	return t.provider.Shutdown(ctx)
}

func (t *Traces) begin(r *http.Request) *http.Request {
	// tracestate is left behind, since it is a stranger's text.
	parent := propagation.MapCarrier{"traceparent": r.Header.Get("Traceparent")}
	ctx, _ := t.tracer.Start(propagation.TraceContext{}.Extract(r.Context(), parent), "request", trace.WithSpanKind(trace.SpanKindServer))
	return r.WithContext(ctx)
}

func end(r *http.Request, o outcome) {
	span := trace.SpanFromContext(r.Context())
	span.SetName(o.route)
	span.SetAttributes(attribute.String("http.route", o.route), attribute.Int("http.response.status_code", o.status))
	if o.status >= http.StatusInternalServerError {
		span.SetStatus(codes.Error, "")
	}
	span.End()
}
