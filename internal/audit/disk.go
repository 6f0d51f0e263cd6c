package audit

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const (
	rotateSize = 100 << 20
	// A rotated file has this time in its name, which sorts as text.
	rotatedLayout = "-20060102T150405.000000000Z"
)

// A disk is the audit file and its rotated forerunners.
type disk struct {
	path  string
	keep  int
	limit int64

	file *os.File
	size int64
}

// Files returns the files rotated out of path, oldest first, and then path.
func Files(path string) ([]string, error) {
	entries, err := os.ReadDir(filepath.Dir(path))
	ext := filepath.Ext(path)
	var files []string
	for _, entry := range entries {
		stamp, ours := strings.CutPrefix(strings.TrimSuffix(entry.Name(), ext), strings.TrimSuffix(filepath.Base(path), ext))
		if _, notRotated := time.Parse(rotatedLayout, stamp); ours && notRotated == nil {
			files = append(files, filepath.Join(filepath.Dir(path), entry.Name()))
		}
	}
	return append(files, path), err
}

func (d *disk) open() error {
	file, err := os.OpenFile(d.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return errors.Join(err, file.Close())
	}
	d.file, d.size = file, size
	return nil
}

// resume opens the file and returns the last whole line written. It cuts off
// and returns what a crash left of a line after that.
func (d *disk) resume() (line, torn []byte, err error) {
	if err := cmp.Or(os.MkdirAll(filepath.Dir(d.path), 0o700), d.open()); err != nil {
		return nil, nil, err
	}
	if line, torn, err = lastLine(d.path); err == nil && len(torn) > 0 {
		d.size -= int64(len(torn))
		err = d.file.Truncate(d.size)
	}
	if err != nil || d.size > 0 {
		return line, torn, err
	}
	files, err := Files(d.path)
	if err == nil && len(files) > 1 {
		line, _, err = lastLine(files[len(files)-2])
	}
	return line, torn, err
}

func lastLine(path string) (line, torn []byte, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, nil, err
	}
	tail := make([]byte, min(size, maxLine))
	if _, err := file.ReadAt(tail, size-int64(len(tail))); err != nil {
		return nil, nil, err
	}
	end := bytes.LastIndexByte(tail, '\n')
	whole := tail[:max(end, 0)]
	return whole[bytes.LastIndexByte(whole, '\n')+1:], tail[end+1:], nil
}

// Write appends all of the lines or, as on a full disk, none.
func (d *disk) Write(lines []byte) (int, error) {
	n, err := d.file.Write(lines)
	if err != nil {
		if end, seekErr := d.file.Seek(0, io.SeekEnd); seekErr == nil && n > 0 {
			err = errors.Join(err, d.file.Truncate(end-int64(n)))
		}
		return 0, err
	}
	d.size += int64(n)
	return n, nil
}

func (d *disk) full() bool { return d.size >= d.limit }

// rotate starts a new file. If it cannot, lines go on into the old one.
func (d *disk) rotate() error {
	d.size = 0 // a failure is not tried again with every write
	ext, old := filepath.Ext(d.path), d.file
	if err := os.Rename(d.path, strings.TrimSuffix(d.path, ext)+time.Now().UTC().Format(rotatedLayout)+ext); err != nil {
		return err
	}
	if err := d.open(); err != nil {
		return err
	}
	return old.Close()
}

// prune deletes the oldest rotated files beyond those to keep, and returns their names.
func (d *disk) prune() (deleted []string, err error) {
	files, err := Files(d.path)
	for ; err == nil && d.keep > 0 && len(files)-1 > d.keep; files = files[1:] {
		if err = os.Remove(files[0]); err == nil {
			deleted = append(deleted, filepath.Base(files[0]))
		}
	}
	return deleted, err
}

func (d *disk) close() error { return errors.Join(d.file.Sync(), d.file.Close()) }
