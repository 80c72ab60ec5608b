package accesslog

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
)

var dialectTemplate = &dialect{name: "the given log format", namedClients: true}

// maxTemplate bounds a log format's length, in bytes.
const maxTemplate = 16 << 10

// A Template reads lines by the format string that a server wrote them with.
type Template struct {
	pattern  *regexp.Regexp
	meanings []meaning // of the pattern's groups
}

// A variable is a part of a format string that the server fills in.
type variable struct {
	meaning meaning
	pattern string // of its values, if they have a shape
}

const (
	patternAddresses = `[^\s,]*?(?:, ?[^\s,]+?)*`
	patternUpstreams = `[^\s,]*?(?:(?:, | : )[^\s,]+?)*`
	patternNumber    = `[-+\d.]*`
	patternLocalTime = `\d+/\w+/\d+:[\d:.]+ [-+]\d+`
	patternQuoted    = `(?:[^"\\]|\\.)*`
	patternAnything  = `.*?`
)

var (
	nginxVariable  = regexp.MustCompile(`\$(?:\{(\w+)\}|(\w+))`)
	apacheVariable = regexp.MustCompile(`%[<>]?!?[\d,]*(?:\{([^}]*)\})?[<>]?([A-Za-z%])`)
	directiveStart = regexp.MustCompile(`^(?:log_format\s+[^\s'"$]+\s+|LogFormat\s+|\w+\s+(?:escape=\w+\s+)?(['"]))(?:escape=\w+\s+)?`)
	quotedPart     = regexp.MustCompile(`^(?:\s|#.*)*(?:'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)")`)
	directiveEnd   = regexp.MustCompile(`^\s*(?:;(?:\s|#.*)*|[\w-]+)?$`)
	configEscapes  = strings.NewReplacer(`\"`, `"`, `\'`, `'`, `\\`, `\`, `\t`, "\t", `\n`, "")
)

// ParseTemplate compiles an nginx log_format or an Apache LogFormat: the bare
// string, its quoted parts, or the whole directive as it stands in the configuration.
func ParseTemplate(text string) (*Template, error) {
	if len(text) > maxTemplate {
		return nil, fmt.Errorf("the log format is longer than %d bytes", maxTemplate)
	}
	format := strings.TrimSpace(unquoteDirective(strings.TrimSpace(text)))
	syntax, describe := nginxVariable, describeNginx
	if !nginxVariable.MatchString(format) {
		syntax, describe = apacheVariable, describeApache
	}
	t := &Template{}
	var pattern strings.Builder
	pattern.WriteString(`(?s)^(?:.*? )??`) // a syslog or container prefix
	var named fields
	last := 0
	for _, at := range syntax.FindAllStringSubmatchIndex(format, -1) {
		parts := syntax.FindStringSubmatch(format[at[0]:at[1]])
		v := describe(parts[1], parts[2])
		switch {
		case strings.HasSuffix(format[:at[0]], `"`) && strings.HasPrefix(format[at[1]:], `"`):
			v.pattern = patternQuoted
		case v.pattern == "":
			v.pattern = patternAnything
		}
		pattern.WriteString(regexp.QuoteMeta(format[last:at[0]]))
		if last = at[1]; v.meaning.field == fieldNone {
			pattern.WriteString("(?:" + v.pattern + ")")
			continue
		}
		pattern.WriteString("(" + v.pattern + ")")
		t.meanings = append(t.meanings, v.meaning)
		named.offer(v.meaning, nil)
	}
	if err := checkNamed(&named, last > 0); err != nil {
		return nil, err
	}
	var err error
	if t.pattern, err = regexp.Compile(pattern.String() + regexp.QuoteMeta(format[last:]) + "$"); err != nil {
		return nil, fmt.Errorf("compile the log format: %w", err)
	}
	return t, nil
}

func checkNamed(f *fields, hasVariables bool) error {
	if !hasVariables {
		return errors.New("the log format has no $variables: put it in single quotes, so that the shell leaves them alone")
	}
	var lacks []string
	if !f.names(fieldPeer) && !f.names(fieldForwardedFor) {
		lacks = append(lacks, "the client ($remote_addr or $http_x_forwarded_for)")
	}
	if !f.names(fieldTime) && !f.names(fieldStart) {
		lacks = append(lacks, "the time ($time_local, $time_iso8601 or $msec)")
	}
	if !f.names(fieldTarget) {
		lacks = append(lacks, "the request ($request, $request_uri or $uri)")
	}
	if lacks != nil {
		return fmt.Errorf("the log format lacks %s", strings.Join(lacks, " and "))
	}
	return nil
}

// unquoteDirective returns the format string of a directive, or text if it is one already.
func unquoteDirective(text string) string {
	rest := text
	if at := directiveStart.FindStringSubmatchIndex(text); at != nil {
		if rest = text[at[1]:]; at[2] >= 0 {
			rest = text[at[2]:]
		}
	}
	var format strings.Builder
	for {
		part := quotedPart.FindStringSubmatch(rest)
		if part == nil {
			break
		}
		format.WriteString(part[1] + part[2])
		rest = rest[len(part[0]):]
	}
	joined := format.String()
	// A bare format may have each of its variables in quotes; a directive's parts hold the spaces between them.
	bare := strings.HasPrefix(text, `"`) && !strings.ContainsAny(joined, " \t|,\\")
	if joined == "" || bare || !directiveEnd.MatchString(rest) {
		joined = text
	}
	return configEscapes.Replace(joined)
}

func describeNginx(braced, plain string) variable {
	name := braced + plain
	v := variable{meaning: meaningOf([]byte(name))}
	switch {
	case name == "time_local":
		v.pattern = patternLocalTime
	case name == "request":
		v.pattern = `\S+ .+? HTTP/[\d.]+|.*?`
	case strings.HasPrefix(name, "upstream_") && !strings.HasPrefix(name, "upstream_http_"):
		v.pattern = patternUpstreams
	default:
		v.pattern = patternOf(v.meaning.field)
	}
	return v
}

func patternOf(which field) string {
	switch which {
	case fieldPeer, fieldForwardedFor:
		return patternAddresses
	case fieldStatus, fieldBytes, fieldTotal:
		return patternNumber
	case fieldTime, fieldMethod, fieldHost, fieldID:
		return `\S*?`
	default:
		return ""
	}
}

// apacheNames gives nginx's name for those of Apache's variables that have one.
var apacheNames = map[string]string{
	"a": "remote_addr", "h": "remote_host", "r": "request", "m": "request_method", "U": "uri", "s": "status",
	"b": "body_bytes_sent", "B": "body_bytes_sent", "O": "bytes_sent", "v": "server_name", "V": "host", "D": "duration_us",
}

func describeApache(argument, letter string) variable {
	switch letter {
	case "i":
		return describeNginx("", "http_"+argument)
	case "o":
		return describeNginx("", "sent_http_"+argument)
	case "q":
		return variable{pattern: `(?:\?\S*)?`}
	case "T":
		unit := map[string]time.Duration{"": time.Second, "s": time.Second, "ms": time.Millisecond, "us": time.Microsecond}[argument]
		return variable{meaning{field: fieldTotal, rank: 100, unit: unit}, patternNumber}
	case "t":
		argument = strings.TrimPrefix(argument, "begin:")
		if argument == "" {
			return variable{meaning{field: fieldStart, rank: 1}, `\[[^]]*\]`}
		}
		if strings.HasSuffix(argument, "_frac") {
			return variable{pattern: `\d+`}
		}
		// As many words as the strftime format has.
		words := `\S+?` + strings.Repeat(` \S+?`, strings.Count(argument, " "))
		if strings.HasPrefix(argument, "end:") {
			return variable{meaning{field: fieldTime}, words}
		}
		return variable{meaning{field: fieldStart}, words}
	}
	return describeNginx("", apacheNames[letter])
}

func (t *Template) match(line []byte, f *fields) bool {
	at := t.pattern.FindSubmatchIndex(line)
	if at == nil {
		return false
	}
	f.reset(dialectTemplate)
	for i, m := range t.meanings {
		f.offer(m, line[at[2*i+2]:at[2*i+3]])
	}
	return true
}
