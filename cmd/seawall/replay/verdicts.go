package replay

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/seawall-project/seawall/pkg/accesslog"
	"github.com/seawall-project/seawall/pkg/record"
)

// A verdictFile collects verdicts in order of time, a byte for each line, and
// writes them in order of line. Until then the file keeps what it held.
type verdictFile struct {
	file    *os.File
	created bool
	lines   []uint8 // the verdict plus one; zero for a line that is no request
}

func createVerdictFile(path string, in *inputs, rulesPath string) (*verdictFile, error) {
	if len(in.logs) != 1 {
		return nil, fmt.Errorf("--verdicts takes a single log, not %d: its words follow that log's lines", len(in.logs))
	}
	if path == "-" {
		return nil, errors.New("--verdicts needs a file: standard output carries the report")
	}
	info, err := os.Stat(path)
	created := errors.Is(err, fs.ErrNotExist)
	if err == nil && info.Mode().IsRegular() {
		if what := precious(path, info, in, rulesPath); what != "" {
			return nil, fmt.Errorf("--verdicts %s would overwrite %s: name another file", printable(path), what)
		}
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o666) //nolint:gosec // The umask decides, as for any output.
	if err != nil {
		return nil, fmt.Errorf("--verdicts: %w", err)
	}
	return &verdictFile{file: file, created: created}, nil
}

// precious says what an existing file is, if it must not be overwritten.
func precious(path string, info fs.FileInfo, in *inputs, rulesPath string) string {
	if _, found := in.find(info); found {
		return "the log itself"
	}
	if rulesInfo, err := os.Stat(rulesPath); err == nil && os.SameFile(info, rulesInfo) {
		return "the rules"
	}
	// "--verdicts *.log" with OUT forgotten takes the first log for it.
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	const enough = 64 << 10
	if accesslog.NewReader(path, io.LimitReader(file, enough), accesslog.Options{}).Read(new(accesslog.Entry)) == nil {
		return "an access log"
	}
	return ""
}

func (v *verdictFile) set(line int64, verdict record.Verdict) {
	v.grow(line)
	v.lines[line-1] = uint8(verdict) + 1
}

func (v *verdictFile) grow(lines int64) {
	for int64(len(v.lines)) < lines {
		v.lines = append(v.lines, 0)
	}
}

// write writes a word for each of the log's lines, and closes the file.
func (v *verdictFile) write(lines int64) error {
	v.grow(lines)
	if info, err := v.file.Stat(); err == nil && info.Mode().IsRegular() {
		if err := v.file.Truncate(0); err != nil {
			return fmt.Errorf("write the verdicts: %w", err)
		}
	}
	out := bufio.NewWriter(v.file)
	for _, stored := range v.lines {
		word := "skip"
		if stored != 0 {
			word = record.Verdict(stored - 1).String()
		}
		_, _ = out.WriteString(word) // Flush reports the first error
		_ = out.WriteByte('\n')
	}
	if err := errors.Join(out.Flush(), v.file.Close()); err != nil {
		return fmt.Errorf("write the verdicts: %w", err)
	}
	v.file = nil
	return nil
}

// abandon leaves no new file behind a replay that failed. After write it does nothing.
func (v *verdictFile) abandon() {
	if v.file == nil {
		return
	}
	_ = v.file.Close()
	if v.created {
		_ = os.Remove(v.file.Name())
	}
}
