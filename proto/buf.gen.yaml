# Run from the repository's root: buf generate --template proto/buf.gen.yaml
version: v2
plugins:
  - local: [go, run, google.golang.org/protobuf/cmd/protoc-gen-go]
    out: proto
    opt: paths=source_relative
  - local: [go, run, connectrpc.com/connect/cmd/protoc-gen-connect-go]
    out: proto
    opt: [paths=source_relative, simple]
