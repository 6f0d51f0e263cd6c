package idptest

import (
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// An object is a JSON object whose members depend on the flavor and the scopes.
type object map[string]jsontext.Value

// set adds a member, unless it is an empty string or list: providers leave
// those out.
func set[T any](o object, name string, value T) {
	if raw := must(json.Marshal(value)); string(raw) != `""` && string(raw) != "[]" {
		o[name] = raw
	}
}

func (o object) encode() jsontext.Value {
	return must(json.Marshal(o, json.Deterministic(true)))
}

func (o object) write(w http.ResponseWriter, status int) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(o.encode())
}
