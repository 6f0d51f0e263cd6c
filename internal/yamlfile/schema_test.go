package yamlfile_test

import (
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/testing/protocmp"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
	_ "google.golang.org/protobuf/types/known/durationpb" // registers the file that sampleSchema imports
)

// sampleSchema has every kind of field, whichever ones the real files use.
const sampleSchema = `
name: "sample.proto" syntax: "proto3" dependency: "google/protobuf/duration.proto"
message_type {
  name: "Sample"
  field { number: 1  name: "name"    type: TYPE_STRING }
  field { number: 2  name: "enabled" type: TYPE_BOOL }
  field { number: 3  name: "int32"   type: TYPE_INT32 }
  field { number: 4  name: "uint32"  type: TYPE_UINT32 }
  field { number: 5  name: "int64"   type: TYPE_INT64 }
  field { number: 6  name: "uint64"  type: TYPE_UINT64 }
  field { number: 7  name: "ttl"     type: TYPE_MESSAGE type_name: ".google.protobuf.Duration" }
  field { number: 8  name: "child"   type: TYPE_MESSAGE type_name: ".Sample" }
  field { number: 9  name: "scopes"  label: LABEL_REPEATED type: TYPE_STRING }
  field { number: 10 name: "ports"   label: LABEL_REPEATED type: TYPE_UINT32 }
  field { number: 11 name: "waits"   label: LABEL_REPEATED type: TYPE_MESSAGE type_name: ".google.protobuf.Duration" }
  field { number: 12 name: "servers" label: LABEL_REPEATED type: TYPE_MESSAGE type_name: ".Sample" }
  field { number: 13 name: "labels"  label: LABEL_REPEATED type: TYPE_MESSAGE type_name: ".Sample.LabelsEntry" }
  nested_type {
    name: "LabelsEntry" options { map_entry: true }
    field { number: 1 name: "key"   type: TYPE_STRING }
    field { number: 2 name: "value" type: TYPE_STRING }
  }
}`

var sampleDescriptor = sync.OnceValue(func() protoreflect.MessageDescriptor {
	var schema descriptorpb.FileDescriptorProto
	if err := prototext.Unmarshal([]byte(sampleSchema), &schema); err != nil {
		panic(err)
	}
	file, err := protodesc.NewFile(&schema, protoregistry.GlobalFiles)
	if err != nil {
		panic(err)
	}
	return file.Messages().Get(0)
})

func newSample() *dynamicpb.Message {
	return dynamicpb.NewMessage(sampleDescriptor())
}

// sample builds a Sample from protobuf's text format.
func sample(t *testing.T, text string) proto.Message {
	t.Helper()
	m := newSample()
	if err := prototext.Unmarshal([]byte(text), m); err != nil {
		t.Fatal(err)
	}
	return m
}

func wantEqual(t *testing.T, got, want proto.Message) {
	t.Helper()
	if diff := cmp.Diff(want, got, protocmp.Transform()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
