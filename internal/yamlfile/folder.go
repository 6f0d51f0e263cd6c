package yamlfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/emas/emas/internal/problem"
)

// A Folder knows which file each top-level entry of a merged message came from.
type Folder struct {
	first   *Source
	origins map[string]origin // by a merged path, such as roles[7] or admin
}

type origin struct {
	source *Source
	path   string // within it
}

// ReadFolder decodes the file at path, or else every .yaml and .yml file below
// it that is not hidden, in order of name. Their lists are joined, and any other
// key may be in only one of them. [MaxSize] bounds them together.
func ReadFolder(path string, into proto.Message) (*Folder, error) {
	files, err := yamlFiles(path)
	if err != nil {
		return nil, err
	}
	proto.Reset(into)
	f := &Folder{origins: map[string]origin{}}
	var faults []error
	for _, file := range files {
		part := into.ProtoReflect().New()
		source, err := Read(file, part.Interface(), Options{})
		if err == nil {
			err = f.merge(source, part, into.ProtoReflect())
		}
		if err != nil {
			if faults = append(faults, err); len(faults) == problem.Shown {
				break
			}
		}
	}
	return f, errors.Join(faults...)
}

func yamlFiles(root string) ([]string, error) {
	if info, err := os.Stat(root); err != nil || !info.IsDir() {
		return []string{root}, nil //nolint:nilerr // reading it reports the fault
	}
	var files []string
	var size int64
	// The separator makes a root that is a link be followed.
	start := root + string(filepath.Separator)
	err := filepath.WalkDir(start, func(path string, entry fs.DirEntry, err error) error {
		switch hidden := err == nil && path != start && strings.HasPrefix(entry.Name(), "."); {
		case hidden && entry.IsDir():
			return fs.SkipDir
		case err != nil || hidden || entry.IsDir():
			return err
		}
		info, err := os.Stat(path)
		switch {
		case err == nil && info.IsDir():
			return fmt.Errorf("%s is a link to a folder, which is not followed; put the files themselves here", path)
		case !slices.Contains([]string{".yaml", ".yml"}, strings.ToLower(filepath.Ext(path))):
			return nil
		case err != nil:
			return err
		}
		if files, size = append(files, path), size+info.Size(); size > MaxSize {
			return fmt.Errorf("%s: its files together are larger than the limit of %d MiB", root, MaxSize>>20)
		}
		return nil
	})
	if err == nil && len(files) == 0 {
		return nil, fmt.Errorf("%s holds no .yaml file", root)
	}
	return files, err
}

func (f *Folder) merge(source *Source, part, into protoreflect.Message) error {
	if f.first == nil {
		f.first = source
	}
	var clashes problem.List
	for field, value := range part.Range {
		key := string(field.Name())
		if field.IsList() {
			list := into.Mutable(field).List()
			for i := range value.List().Len() {
				f.origins[problem.At(key, list.Len())] = origin{source, problem.At(key, i)}
				list.Append(value.List().Get(i))
			}
		} else if earlier, taken := f.origins[key]; taken {
			clashes.Add(key, fmt.Sprintf("%s is already set in %s; keep it in one file", key, earlier.source.name))
		} else {
			f.origins[key] = origin{source, key}
			into.Set(field, value)
		}
	}
	return source.Locate(clashes.Err())
}

// resolve returns the file that a merged path leads into, and the path there.
func (f *Folder) resolve(path string) (*Source, string) {
	head, _, _ := strings.Cut(path, ".")
	if o, ok := f.origins[head]; ok {
		return o.source, o.path + path[len(head):]
	}
	return f.first, path
}

// A message may point to a second entry, whose merged index means nothing to a reader.
var crossReference = regexp.MustCompile(` at \w+\[\d+\][\w.\[\]]*`)

// Locate is [Source.Locate], with each problem in its own file.
func (f *Folder) Locate(err error) error {
	problems, ok := errors.AsType[problem.List](err)
	if !ok || len(problems) == 0 {
		return err
	}
	var lines []error
	for _, p := range problems[:min(len(problems), problem.Shown)] {
		message := crossReference.ReplaceAllStringFunc(p.Message, func(reference string) string {
			source, path := f.resolve(strings.TrimPrefix(reference, " at "))
			if at, exact := source.find(path); exact {
				return " at " + source.name + ":" + strconv.Itoa(at.line)
			}
			return " in " + source.name
		})
		source, path := f.resolve(p.Path)
		lines = append(lines, source.Locate(problem.List{{Path: path, Message: message}}))
	}
	if more := len(problems) - len(lines); more > 0 {
		lines = append(lines, fmt.Errorf("and %d more", more))
	}
	return errors.Join(lines...)
}
