package route

import (
	"fmt"
	"strings"
)

// maxSegments bounds a pattern, and with it the depth of a search.
const maxSegments = 32

// Pattern is a path with placeholders: {name} stands for one segment, and a final
// {*name} for any number, or none. A final slash makes no difference. The zero
// Pattern matches every path.
type Pattern struct {
	text     string
	segments []string // an empty one is a placeholder
	exact    bool
}

// UnmarshalText reads a pattern.
func (p *Pattern) UnmarshalText(text []byte) error {
	*p = Pattern{text: string(text), exact: true}
	if !strings.HasPrefix(p.text, "/") {
		return fmt.Errorf("%q is not a path: start it with a slash", text)
	}
	if strings.Contains(p.text, "?") {
		return fmt.Errorf("%q holds a query, which routes do not see: remove it from the ? on", text)
	}
	for segment := range strings.FieldsFuncSeq(Normalise(p.text), func(r rune) bool { return r == '/' }) {
		name, opens := strings.CutPrefix(segment, "{")
		name, closes := strings.CutSuffix(name, "}")
		switch {
		case !p.exact:
			return fmt.Errorf("%q goes on after {*...}, which must come last: use {name} for one segment", text)
		case len(p.segments) == maxSegments:
			return fmt.Errorf("%q has more than %d segments: end it sooner with {*rest}", text, maxSegments)
		case opens && closes && strings.HasPrefix(name, "*"):
			p.exact = false
		case strings.ContainsAny(name, "{}*") || opens != closes:
			return fmt.Errorf("%q is not a segment: write a literal, {name} for one segment, or {*rest} for all that follow", segment)
		case opens:
			p.segments = append(p.segments, "")
		default:
			p.segments = append(p.segments, segment)
		}
	}
	return nil
}

func (p Pattern) String() string { return p.text }

// Tree finds the first of many patterns to match a path, in time that depends on the path alone.
type Tree struct {
	literal     map[string]*Tree
	placeholder *Tree
	exact, open []int // patterns that end here, and that also match anything below
}

// Add files a pattern under its position. Positions must be added in rising order.
func (t *Tree) Add(pattern Pattern, position int) {
	for _, segment := range pattern.segments {
		t = t.child(segment)
	}
	if pattern.exact {
		t.exact = append(t.exact, position)
	} else {
		t.open = append(t.open, position)
	}
}

func (t *Tree) child(segment string) *Tree {
	if segment == "" {
		if t.placeholder == nil {
			t.placeholder = &Tree{}
		}
		return t.placeholder
	}
	if t.literal == nil {
		t.literal = map[string]*Tree{}
	}
	if t.literal[segment] == nil {
		t.literal[segment] = &Tree{}
	}
	return t.literal[segment]
}

// First returns the lowest position whose pattern matches a normalised path and
// that accept agrees to, or -1.
func (t *Tree) First(path string, accept func(position int) bool) int {
	return t.search(strings.TrimPrefix(path, "/"), -1, accept)
}

func (t *Tree) search(rest string, best int, accept func(int) bool) int {
	best = better(t.open, best, accept)
	if rest == "" {
		return better(t.exact, best, accept)
	}
	segment, rest, _ := strings.Cut(rest, "/")
	if next := t.literal[segment]; next != nil {
		best = next.search(rest, best, accept)
	}
	if t.placeholder != nil {
		best = t.placeholder.search(rest, best, accept)
	}
	return best
}

func better(positions []int, best int, accept func(int) bool) int {
	for _, position := range positions {
		if best >= 0 && position > best {
			break
		}
		if accept(position) {
			return position
		}
	}
	return best
}
