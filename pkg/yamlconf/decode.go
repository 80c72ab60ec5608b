package yamlconf

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/goccy/go-yaml/ast"
)

const (
	maxNodes    = 400_000 // stops aliases that expand without end
	maxProblems = 100
)

type decoder struct {
	skipUnknown bool
	skipped     []string
	problems    []Problem
	lines       map[string]int  // by key
	failed      map[string]bool // keys that already have a problem
	anchors     map[string]ast.Node
	nodes       int
}

type field struct {
	name  string
	value reflect.Value
}

func fieldsOf(v reflect.Value) []field {
	var fields []field
	for i := range v.NumField() {
		switch name, options, _ := strings.Cut(v.Type().Field(i).Tag.Get("yaml"), ","); {
		case options == "inline":
			fields = append(fields, fieldsOf(v.Field(i))...)
		case name != "" && name != "-":
			fields = append(fields, field{name, v.Field(i)})
		}
	}
	return fields
}

func lineOf(node ast.Node) int {
	if token := node.GetToken(); token != nil {
		return token.Position.Line
	}
	return 0
}

func child(key, name string) string {
	if key == "" || name == "" || name[0] == '[' {
		return key + name
	}
	return key + "." + name
}

// fail records a key's first problem: a value that could not be read is not also out of range.
func (d *decoder) fail(line int, key, format string, args ...any) {
	if !d.failed[key] && len(d.problems) < maxProblems {
		d.problems = append(d.problems, Problem{Line: line, Key: key, Text: fmt.Sprintf(format, args...)})
	}
	d.failed[key] = true
}

// resolve looks through anchors, aliases and tags. It returns nil for no value.
func (d *decoder) resolve(node ast.Node, key string) ast.Node {
	for node != nil {
		if d.nodes++; d.nodes > maxNodes {
			d.fail(lineOf(node), "", "aliases expand to over %d values: write the values out", maxNodes)
			return nil
		}
		switch n := node.(type) {
		case *ast.AnchorNode:
			d.anchors[n.Name.GetToken().Value], node = n.Value, n.Value
		case *ast.AliasNode:
			name := n.Value.GetToken().Value
			if node = d.anchors[name]; node == nil {
				d.fail(lineOf(n), key, "*%s names no anchor above it: quote a value that starts with *", name)
			}
		case *ast.TagNode:
			node = n.Value
		case *ast.NullNode:
			return nil
		default:
			return node
		}
	}
	return nil
}

func (d *decoder) value(node ast.Node, v reflect.Value, key string) {
	if node = d.resolve(node, key); node == nil {
		return
	}
	if _, ok := d.lines[key]; !ok && key != "" {
		d.lines[key] = lineOf(node)
	}
	switch {
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		setDefaults(v.Elem())
		d.value(node, v.Elem(), key)
	case isScalar(v):
		if err := setScalar(node, v); err != nil {
			d.fail(lineOf(node), key, "%v", err)
		}
	case v.Kind() == reflect.Slice:
		d.list(node, v, key)
	case v.Kind() == reflect.Map:
		d.names(node, v, key)
	default:
		d.section(node, v, key)
	}
}

func (d *decoder) list(node ast.Node, v reflect.Value, key string) {
	items := []ast.Node{node}
	if sequence, ok := node.(*ast.SequenceNode); ok {
		items = sequence.Values
	}
	v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	for i, item := range items {
		itemKey := fmt.Sprintf("%s[%d]", key, i)
		setDefaults(v.Index(i))
		if item = d.resolve(item, itemKey); item == nil {
			d.fail(lineOf(items[i]), itemKey, "is empty: fill it in or remove it")
		}
		d.value(item, v.Index(i), itemKey)
	}
}

func (d *decoder) names(node ast.Node, v reflect.Value, key string) {
	v.Set(reflect.MakeMap(v.Type()))
	d.pairs(node, key, 0, func(name string, _ int, value ast.Node) {
		item := reflect.New(v.Type().Elem()).Elem()
		setDefaults(item)
		d.value(value, item, child(key, name))
		v.SetMapIndex(reflect.ValueOf(name).Convert(v.Type().Key()), item)
	})
}

func (d *decoder) section(node ast.Node, v reflect.Value, key string) {
	fields := fieldsOf(v)
	d.pairs(node, key, 0, func(name string, line int, value ast.Node) {
		for _, f := range fields {
			if f.name == name {
				d.value(value, f.value, child(key, name))
				return
			}
		}
		if d.skipUnknown {
			d.skipped = append(d.skipped, child(key, name))
			return
		}
		d.fail(line, child(key, name), "unknown key: %s", suggest(name, fields))
	})
}

// pairs visits a mapping's entries, those merged in with << first.
func (d *decoder) pairs(node ast.Node, key string, merges int, visit func(name string, line int, value ast.Node)) {
	mapping, ok := node.(ast.MapNode)
	if !ok || merges > maxNesting {
		d.fail(lineOf(node), key, "expected a section of `key: value` lines (with a space after each colon)")
		return
	}
	for it := mapping.MapRange(); it.Next(); {
		if !it.Key().IsMergeKey() {
			continue
		}
		if merged := d.resolve(it.Value(), key); merged != nil {
			d.pairs(merged, key, merges+1, visit)
		}
	}
	seen := map[string]int{}
	for it := mapping.MapRange(); it.Next(); {
		if it.Key().IsMergeKey() {
			continue
		}
		name, line := it.Key().GetToken().Value, lineOf(it.Key())
		if first, ok := seen[name]; ok {
			delete(d.failed, child(key, name))
			d.fail(line, child(key, name), "is already set on line %d: keep one of the two", first)
			continue
		}
		seen[name], d.lines[child(key, name)] = line, line
		visit(name, line, it.Value())
	}
}

func suggest(name string, fields []field) string {
	names := make([]string, len(fields))
	nearest, distance := "", 1+max(2, len(name)/3)
	for i, f := range fields {
		names[i] = f.name
		if d := levenshtein.ComputeDistance(strings.ToLower(name), f.name); d < distance && d < len(name) {
			nearest, distance = f.name, d
		}
	}
	if nearest != "" {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	return "the keys here are " + strings.Join(names, ", ")
}
