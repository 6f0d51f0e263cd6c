package scim

import (
	_ "embed"
	"net/http"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

//go:embed describe.json
var descriptions []byte

// describe serves ServiceProviderConfig, ResourceTypes and Schemas.
func (c *call) describe() error {
	document, id := objectOf(descriptions)[c.r.PathValue("document")], c.r.PathValue("id")
	items := listOf(document)
	switch i := slices.IndexFunc(items, func(item jsontext.Value) bool { return objectOf(item).text("id") == id }); {
	case i >= 0:
		return answer(c, http.StatusOK, items[i])
	case id == "" && len(items) > 0:
		return answerList(c, items, 1, len(items))
	}
	return errNotFound
}
