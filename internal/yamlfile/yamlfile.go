// Package yamlfile reads the YAML files that people write into protobuf
// messages, and writes such messages back.
//
// The schema decides what a value means, not YAML's type guessing: a string
// field holds the text as typed, so a group may be called no or 007. Keys are
// the fields' proto names. A field may be a string, a bool, an integer, a
// google.protobuf.Duration, a message, a list of those, or a map of strings.
//
// Errors read "file:line:column: fault and cure". They never quote a value or
// a line of the file, since either may hold a secret.
package yamlfile

import (
	"fmt"
	"io"
	"os"

	"google.golang.org/protobuf/proto"
)

// MaxSize is the size in bytes of the largest file that is accepted.
const MaxSize = 16 << 20

// Options adjusts how a file is read.
type Options struct {
	// LookupEnv, if set, supplies the text of each ${NAME} in a value, and $${
	// stands for a literal ${. Replacement follows parsing, so a variable cannot
	// change the file's structure.
	LookupEnv func(string) (string, bool)
}

// Read decodes the file at path.
func Read(path string, into proto.Message, opts Options) (*Source, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	// The extra byte tells a file that is too large from one that just fits.
	data, err := io.ReadAll(io.LimitReader(f, MaxSize+1))
	if err != nil {
		return nil, err
	}
	return Decode(path, data, into, opts)
}

// Decode replaces the contents of into with the YAML in data, which errors call
// name. After an error, into may be partly filled.
func Decode(name string, data []byte, into proto.Message, opts Options) (*Source, error) {
	if len(data) > MaxSize {
		return nil, fmt.Errorf("%s: the file is larger than the limit of %d MiB", name, MaxSize>>20)
	}
	faults := &report{file: name}
	root := parse(data, faults)
	if root == nil || !checkTree(root, len(data), faults) {
		return nil, faults.err()
	}
	proto.Reset(into)
	if !isNull(root) {
		d := decoder{lookupEnv: opts.LookupEnv, faults: faults}
		d.message(root, into.ProtoReflect(), "")
	}
	if err := faults.err(); err != nil {
		return nil, err
	}
	return &Source{name: name, root: root}, nil
}
