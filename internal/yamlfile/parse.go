package yamlfile

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
	"go.yaml.in/yaml/v4/plugin/loaderlimits"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// parse returns the root of the one document in data, or reports why there is
// none and returns nil.
func parse(data []byte, faults *report) *yaml.Node {
	// The parser reads UTF-16 too, but explaining its errors needs the text.
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		faults.addAt(startOfFile, cureEncoding)
		return nil
	}
	if i := indexTagDirective(text); i >= 0 {
		faults.addAt(positionAfter(string(text[:i])), "YAML tags are not supported; delete this %TAG line")
		return nil
	}
	documents, err := loadDocuments(text)
	switch {
	case err != nil:
		f := explainSyntax(string(text), err)
		faults.addAt(f.position, f.message)
		return nil
	case len(documents) == 0:
		return &yaml.Node{Kind: yaml.MappingNode, Line: 1, Column: 1}
	case len(documents) > 1:
		faults.add(documents[1], `a second YAML document starts here, and a file holds only one; remove the "---"`)
	}
	return documents[0].Content[0]
}

// indexTagDirective returns the offset of the first line that starts with %TAG,
// or -1. The parser takes time quadratic in the number of such lines.
func indexTagDirective(text []byte) int {
	const directive, lineBreaks = "%TAG", "\n\r\u0085\u2028\u2029"
	for i := 0; ; i += len(directive) {
		skip := bytes.Index(text[i:], []byte(directive))
		if skip < 0 {
			return -1
		}
		i += skip
		if previous, _ := utf8.DecodeLastRune(text[:i]); i == 0 || strings.ContainsRune(lineBreaks, previous) {
			return i
		}
	}
}

// loadDocuments stops at the second document, which is already one too many.
func loadDocuments(text []byte) ([]*yaml.Node, error) {
	limits := loaderlimits.New(loaderlimits.DepthValue(maxDepth))
	loader, err := yaml.NewLoader(bytes.NewReader(text), yaml.WithPlugin(limits))
	if err != nil {
		return nil, err
	}
	var documents []*yaml.Node
	for range 2 {
		document := new(yaml.Node)
		if err := loader.Load(document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		documents = append(documents, document)
	}
	return documents, nil
}
