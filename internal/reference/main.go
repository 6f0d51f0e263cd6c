// Command reference writes the API's reference page and the JSON Schemas from
// the comments in the proto files. It fails if something has no comment.
//
//	buf build -o - | go run ./internal/reference docs
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: buf build -o - | reference FOLDER")
		os.Exit(2)
	}
	if err := write(os.Stdin, os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// A generator reads descriptors that still have their comments.
type generator struct {
	files  *protoregistry.Files
	faults []error
}

func write(image io.Reader, dir string) error {
	data, err := io.ReadAll(image)
	if err != nil {
		return err
	}
	set := &descriptorpb.FileDescriptorSet{}
	if err := proto.Unmarshal(data, set); err != nil {
		return err
	}
	g := &generator{}
	if g.files, err = protodesc.NewFiles(set); err != nil {
		return err
	}
	outputs := map[string][]byte{
		"api.md":                     g.page(),
		"schemas/emas.schema.json":   g.schemaFile("emas.yaml", "emas.config.v1.Config", true),
		"schemas/policy.schema.json": g.schemaFile("policy.yaml", "emas.policy.v1.Policy", false),
	}
	if err := errors.Join(append(g.faults, os.MkdirAll(filepath.Join(dir, "schemas"), 0o755))...); err != nil {
		return err
	}
	for name, text := range outputs {
		if err := os.WriteFile(filepath.Join(dir, name), text, 0o644); err != nil {
			return err
		}
	}
	return nil
}

func (g *generator) comment(d protoreflect.Descriptor) string {
	text := strings.Join(strings.Fields(d.ParentFile().SourceLocations().ByDescriptor(d).LeadingComments), " ")
	if text == "" {
		g.faults = append(g.faults, fmt.Errorf("%s has no comment", d.FullName()))
	}
	return text
}

// each turns one of protoreflect's lists into a slice.
func each[D any](list interface {
	Len() int
	Get(int) D
}) []D {
	all := make([]D, list.Len())
	for i := range all {
		all[i] = list.Get(i)
	}
	return all
}

// isOurs tells our messages from well-known ones, which JSON writes in a way of their own.
func isOurs(m protoreflect.MessageDescriptor) bool {
	return m != nil && !m.IsMapEntry() && strings.HasPrefix(string(m.FullName()), "emas.")
}
