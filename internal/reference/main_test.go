package main

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
)

// The descriptors that are linked in have lost their comments.
func TestAMissingCommentWritesNothing(t *testing.T) {
	t.Parallel()
	set := &descriptorpb.FileDescriptorSet{}
	protoregistry.GlobalFiles.RangeFiles(func(file protoreflect.FileDescriptor) bool {
		set.File = append(set.File, protodesc.ToFileDescriptorProto(file))
		return true
	})
	image, err := proto.Marshal(set)
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	if err := write(bytes.NewReader(image), dir); err == nil || !strings.Contains(err.Error(), "emas.admin.v1.PolicyService.GetPolicy has no comment") {
		t.Errorf("got %.200v", err)
	}
	if _, err := os.Stat(dir + "/api.md"); err == nil {
		t.Error("the page was written")
	}
}
