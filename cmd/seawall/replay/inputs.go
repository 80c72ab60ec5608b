package replay

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/seawall-project/seawall/pkg/accesslog"
)

// maxLogs bounds the logs of one replay. Each takes a descriptor and up to 100 KB.
const maxLogs = 10_000

// inputs are the open logs of a replay.
type inputs struct {
	logs   []accesslog.Log
	infos  []fs.FileInfo
	opened []*os.File
	// size is the logs' length in bytes as stored; it is unknown if one is a pipe.
	size, read  int64
	sizeUnknown bool
}

func openInputs(paths []string, stdin *os.File) (*inputs, error) {
	if len(paths) > maxLogs {
		return nil, fmt.Errorf("%d logs are more than the %d that one replay merges: join each node's files with cat first", len(paths), maxLogs)
	}
	in := &inputs{}
	for _, path := range paths {
		if err := in.open(path, stdin); err != nil {
			in.close()
			return nil, err
		}
	}
	return in, nil
}

func (in *inputs) open(path string, stdin *os.File) (err error) {
	name, file := "standard input", stdin
	if path != "-" {
		if file, err = os.Open(path); err != nil {
			return err
		}
		name, in.opened = printable(path), append(in.opened, file)
	}
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if info.IsDir() {
		return fmt.Errorf("%s is a directory: name the logs in it, as in %s/*", name, strings.TrimSuffix(name, "/"))
	}
	if earlier, found := in.find(info); found {
		return fmt.Errorf("%s is the same file as %s: its requests would count twice", name, earlier)
	}
	in.size += info.Size()
	in.sizeUnknown = in.sizeUnknown || !info.Mode().IsRegular()
	in.infos = append(in.infos, info)
	in.logs = append(in.logs, accesslog.Log{Name: name, Text: countingReader{file, &in.read}})
	return nil
}

// find returns the name of the log that is the given file, by whatever path or link.
func (in *inputs) find(file fs.FileInfo) (name string, found bool) {
	for i, info := range in.infos {
		if os.SameFile(info, file) {
			return in.logs[i].Name, true
		}
	}
	return "", false
}

func (in *inputs) close() {
	for _, file := range in.opened {
		_ = file.Close() // it was only read
	}
}

type countingReader struct {
	file  *os.File
	total *int64
}

func (c countingReader) Read(p []byte) (int, error) {
	n, err := c.file.Read(p)
	*c.total += int64(n)
	return n, err
}

// checkReadable fails on a log of which nothing could be read. A log that is
// merely empty, as a freshly rotated one is, passes if another has requests.
func checkReadable(logs []accesslog.Summary, formatGiven bool) error {
	var requests int64
	for _, log := range logs {
		if requests += log.Requests; log.Requests == 0 && log.Unreadable > 0 {
			return unreadableError(log, formatGiven)
		}
	}
	switch first := logs[0]; {
	case requests > 0:
		return nil
	case first.Damage != nil:
		return fmt.Errorf("%s: %w", first.Name, first.Damage)
	case first.Lines == 0:
		return fmt.Errorf("%s is empty\n%s", first.Name, formatsTried(formatGiven))
	default:
		return fmt.Errorf("%s holds no request\n%s", first.Name, formatsTried(formatGiven))
	}
}

func unreadableError(log accesslog.Summary, formatGiven bool) error {
	var text strings.Builder
	fmt.Fprintf(&text, "%s has no readable line\n", log.Name)
	for _, bad := range log.Examples {
		fmt.Fprintf(&text, "  line %d, %s: %s\n", bad.Line, bad.Reason, excerpt(bad.Text, lineExcerpt))
	}
	if first := log.Examples[0].Text; first == "[" || first == "{" || strings.HasPrefix(first, "[{") {
		text.WriteString("JSON must have one request on each line: jq -c '.[]' makes that of an array, jq -c . of indented objects.\n")
	}
	return errors.New(text.String() + formatsTried(formatGiven))
}

func formatsTried(formatGiven bool) string {
	if formatGiven {
		return "Only the format given with --log-format was tried. Without it, the usual formats are recognised unaided."
	}
	return "Formats tried: " + accesslog.Formats + ".\nFor any other, pass the server's log_format string as --log-format."
}
