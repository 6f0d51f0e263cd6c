package main

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

const introduction = `# Admin API

This page is generated from the comments in ~proto/~. The admin listener serves each RPC over Connect, gRPC and plain JSON,
at ~/emas.admin.v1.SERVICE/RPC~. [Administration](admin.md) says how to get a token, and which scope has which permission.

~~~sh
curl -H "Authorization: Bearer $(cat data/admin.token)" -H 'Content-Type: application/json' \
  -d '{"page_size": 10}' http://127.0.0.1:8444/emas.admin.v1.ServerService/ListServers
~~~

A request may spell a field as here or in lowerCamelCase, which is how a response spells it. A Timestamp is RFC 3339 text,
and a Duration is seconds, such as ~"90s"~. An error with the code ~unavailable~ is safe to retry.
`

type messages map[string]protoreflect.MessageDescriptor

func title(m protoreflect.MessageDescriptor) string {
	return strings.Replace(strings.TrimPrefix(strings.TrimPrefix(string(m.FullName()), "emas.admin.v1."), "emas."), ".v1.", " ", 1)
}

// link returns a link to a message, and notes that the page needs it and all that it uses.
func (used messages) link(m protoreflect.MessageDescriptor) string {
	if used[title(m)] == nil {
		used[title(m)] = m
		for _, field := range each(m.Fields()) {
			used.typeOf(field)
		}
	}
	return fmt.Sprintf("[%s](#%s)", title(m), strings.NewReplacer(" ", "-", ".", "").Replace(strings.ToLower(title(m))))
}

func (used messages) typeOf(field protoreflect.FieldDescriptor) string {
	name := field.Kind().String()
	switch {
	case field.IsMap():
		return "map of " + used.typeOf(field.MapValue())
	case isOurs(field.Message()):
		name = used.link(field.Message())
	case field.Message() != nil:
		name = string(field.Message().Name())
	case field.Enum() != nil:
		var values []string
		for _, value := range each(field.Enum().Values()) {
			values = append(values, string(value.Name()))
		}
		name = "one of " + strings.Join(values, ", ")
	}
	if field.IsList() {
		return "list of " + name
	}
	return name
}

func (g *generator) cell(d protoreflect.Descriptor) string {
	return strings.NewReplacer("|", `\|`, "*", `\*`, "<", `\<`).Replace(g.comment(d))
}

func (g *generator) page() []byte {
	var services []protoreflect.ServiceDescriptor
	g.files.RangeFilesByPackage("emas.admin.v1", func(file protoreflect.FileDescriptor) bool {
		services = append(services, each(file.Services())...)
		return true
	})
	slices.SortFunc(services, func(a, b protoreflect.ServiceDescriptor) int { return cmp.Compare(a.Name(), b.Name()) })

	out, used := bytes.NewBufferString(strings.ReplaceAll(introduction, "~", "`")), messages{}
	stream := map[bool]string{true: "a stream of "}
	for _, service := range services {
		fmt.Fprintf(out, "\n## %s\n\n%s\n\n| RPC | Permission | Takes and gives | Does |\n|---|---|---|---|\n", service.Name(), g.cell(service))
		for _, rpc := range each(service.Methods()) {
			needs := proto.GetExtension(rpc.Options(), adminv1.E_Needs).(adminv1.Permission)
			fmt.Fprintf(out, "| `%s` | %s | %s%s, %s%s | %s |\n", rpc.Name(), strings.ToLower(strings.TrimPrefix(needs.String(), "PERMISSION_")),
				stream[rpc.IsStreamingClient()], used.link(rpc.Input()), stream[rpc.IsStreamingServer()], used.link(rpc.Output()), g.cell(rpc))
		}
	}
	out.WriteString("\n## Messages\n")
	for _, name := range slices.Sorted(maps.Keys(used)) {
		fmt.Fprintf(out, "\n### %s\n\n%s\n", name, g.cell(used[name]))
		for i, field := range each(used[name].Fields()) {
			if i == 0 {
				out.WriteString("\n| Field | Type | Meaning |\n|---|---|---|\n")
			}
			fmt.Fprintf(out, "| `%s` | %s | %s |\n", field.Name(), used.typeOf(field), g.cell(field))
		}
	}
	return out.Bytes()
}
