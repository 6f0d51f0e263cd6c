package telemetry

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/emas/emas/internal/audit"
)

func TestCallersCannotAddSeries(t *testing.T) {
	t.Parallel()
	m, mux := NewMetrics(), http.NewServeMux()
	mux.HandleFunc("/clients/{file}", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) })
	mux.Handle("/trees/{name}/", http.NotFoundHandler())
	handler := m.Observe(mux, nil)
	for i := range 50 {
		for _, path := range []string{"/clients/chosen%d", "/chosen%d", "/trees/chosen%d", "/clients/../clients/chosen%d", "//chosen%d"} {
			for _, method := range []string{fmt.Sprint("chosen", i), http.MethodConnect} {
				handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(method, fmt.Sprintf(path, i), nil))
			}
		}
	}
	page := httptest.NewRecorder()
	m.Handler().ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	if text := page.Body.String(); strings.Contains(text, "chosen") || !strings.Contains(text, `emas_requests_total{route="/clients/{file}",status="418"}`) {
		t.Errorf("got %s", text)
	}
}

func TestTracesAreOffUnlessAskedFor(t *testing.T) {
	for variables, want := range map[string]bool{
		"": false,
		"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=http://127.0.0.1:1":                    true,
		"OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:1 OTEL_SDK_DISABLED=true":    false,
		"OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:1 OTEL_TRACES_EXPORTER=none": false,
	} {
		t.Run(variables, func(t *testing.T) {
			for variable := range strings.FieldsSeq("OTEL_EXPORTER_OTLP_ENDPOINT= OTEL_EXPORTER_OTLP_TRACES_ENDPOINT= " + variables) {
				name, value, _ := strings.Cut(variable, "=")
				t.Setenv(name, value)
			}
			traces, err := StartTraces(t.Context())
			if err != nil || (traces != nil) != want {
				t.Fatalf("got %v, %v", traces, err)
			}
			if want {
				_ = traces.Close()
			}
		})
	}
}

// BenchmarkObserve is what metrics add to a token request, with the mux's own work.
func BenchmarkObserve(b *testing.B) {
	m, mux := NewMetrics(), http.NewServeMux()
	issued := &audit.Event{Type: "token.issued"}
	mux.HandleFunc("/token", func(http.ResponseWriter, *http.Request) { m.Event(issued) })
	handler, w, r := m.Observe(mux, nil), httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/token", nil)
	for b.Loop() {
		handler.ServeHTTP(w, r)
	}
}
