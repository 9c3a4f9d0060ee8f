package config

import (
	"encoding"
	"net/netip"
	"reflect"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/goccy/go-yaml/ast"
)

// Aliases may unfold a file to maxUnfolded bytes, in which each value counts for valueCost more.
const maxUnfolded, valueCost = 8 << 20, 64

// decoder fills structs from the syntax tree by their yaml tags. The library's own decoder stops
// at the first mistake and forgets where values stood.
type decoder struct {
	*ledger
	aliases  aliases
	unfolded int
}

// decode reports whether it came to the end of the file.
func (l *ledger) decode(root ast.Node, c *Config) bool {
	d := decoder{ledger: l, aliases: aliases{map[string]ast.Node{}, map[*ast.AliasNode]ast.Node{}}}
	ast.Walk(d.aliases, root)
	d.value("", root, reflect.ValueOf(c).Elem())
	return d.unfolded <= maxUnfolded
}

// resolve follows anchors and aliases. It returns nil after a problem.
func (d *decoder) resolve(key string, node ast.Node) ast.Node {
	for d.unfolded <= maxUnfolded {
		text, _ := scalar(node)
		if d.unfolded += valueCost + len(text); d.unfolded > maxUnfolded {
			d.fail(key, "aliases make the file too large")
			break
		}
		switch n := node.(type) {
		case *ast.AnchorNode:
			node = n.Value
		case *ast.AliasNode:
			if node = d.aliases.values[n]; node == nil {
				d.fail(key, "the alias has no anchor before it: quote a value that begins with *")
				return nil
			}
		case *ast.TagNode:
			d.fail(key, "YAML tags are not supported: quote a value that begins with !")
			return nil
		default:
			return node
		}
	}
	return nil
}

// scalar returns a value as it was written, so that a name such as 007 or no stays as it is.
func scalar(node ast.Node) (string, bool) {
	switch n := node.(type) {
	case *ast.StringNode:
		return n.Value, true
	case *ast.LiteralNode:
		return strings.TrimSpace(n.Value.Value), true
	case *ast.IntegerNode, *ast.FloatNode, *ast.BoolNode, *ast.InfinityNode, *ast.NanNode, *ast.MergeKeyNode:
		return n.GetToken().Value, true
	}
	return "", false
}

func (d *decoder) value(key string, node ast.Node, v reflect.Value) {
	if node = d.resolve(key, node); node == nil {
		return
	}
	_, isText := v.Addr().Interface().(encoding.TextUnmarshaler)
	nested := !isText && (v.Kind() == reflect.Struct || v.Kind() == reflect.Map || v.Kind() == reflect.Slice)
	text, isScalar := scalar(node)
	mapping, isMapping := node.(*ast.MappingNode)
	switch {
	case node.Type() == ast.NullType:
		if !nested { // a section may have all its lines commented out
			d.fail(key, "has no value")
		}
	case !nested && !isScalar:
		d.fail(key, "needs a single value: quote it if it has brackets or ends with a colon")
	case !nested:
		if err := setScalar(v, text); err != nil {
			d.fail(key, "%v", err)
		}
	case v.Kind() == reflect.Slice:
		d.list(key, node, v)
	case isScalar && v.Kind() == reflect.Struct && v.FieldByName("Enabled").IsValid(): // as in nftables: true
		d.value(key, node, v.FieldByName("Enabled"))
	case !isMapping:
		d.add(Problem{d.file, node.GetToken().Position.Line, key, "needs lines of the form key: value, with a space after the colon"})
	default:
		d.mapping(key, mapping, v)
	}
}

// list takes a lone value for a list of one, and splits lists of names and networks at commas.
func (d *decoder) list(key string, node ast.Node, v reflect.Value) {
	entries := []ast.Node{node}
	if sequence, ok := node.(*ast.SequenceNode); ok {
		entries = sequence.Values
	}
	v.SetZero()
	for _, entry := range entries {
		first, line := v.Len(), entry.GetToken().Position.Line
		at := item(key, first)
		d.lines[at] = line
		if entry = d.resolve(at, entry); entry == nil {
			continue
		}
		text, isScalar := scalar(entry)
		switch list := v.Addr().Interface(); {
		case isScalar && v.Type() == reflect.TypeFor[[]netip.Prefix]():
			networks, err := ParseNetworks(text)
			if err != nil {
				d.fail(at, "%v", err)
				networks = []netip.Prefix{{}} // keeps the later ones' numbers
			}
			v.Set(reflect.AppendSlice(v, reflect.ValueOf(networks)))
		case isScalar && v.Type() == reflect.TypeFor[[]string]():
			for name := range strings.SplitSeq(text, ",") {
				*list.(*[]string) = append(*list.(*[]string), strings.TrimSpace(name))
			}
		default:
			v.Set(reflect.Append(v, reflect.Zero(v.Type().Elem())))
			d.value(at, entry, v.Index(first))
		}
		for i := first + 1; i < v.Len(); i++ {
			d.lines[item(key, i)], d.unfolded = line, min(d.unfolded+valueCost, maxUnfolded)
		}
	}
}

func (d *decoder) mapping(key string, node *ast.MappingNode, v reflect.Value) {
	var names []string
	if v.Kind() == reflect.Map {
		v.Set(reflect.MakeMap(v.Type()))
	} else {
		for field := range v.Type().Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
			names = append(names, name)
		}
	}
	seen := map[string]int{}
	for _, pair := range node.Values {
		if d.resolve(key, pair.Key) == nil {
			continue
		}
		name, _ := scalar(pair.Key)
		at := d.at(pair.Key.GetToken())
		if at.Key = key; isPlainKey(name) {
			at.Key = join(key, name)
		}
		if seen[name] > 0 {
			d.add(at.saying("the key is already on line %d", seen[name]))
			continue
		}
		seen[name] = at.Line
		switch i := slices.Index(names, name); {
		case name == "<<":
			d.add(at.saying("merge keys (<<) are not supported"))
		case v.Kind() == reflect.Map:
			element := reflect.New(v.Type().Elem()).Elem()
			d.lines[at.Key] = at.Line
			d.value(at.Key, pair.Value, element)
			v.SetMapIndex(reflect.ValueOf(name).Convert(v.Type().Key()), element)
		case i < 0 || name == "" || name == "-":
			d.add(at.saying("unknown key: %s", suggest(name, names)))
		default:
			d.lines[at.Key] = at.Line
			d.value(at.Key, pair.Value, v.Field(i))
		}
	}
}

// isPlainKey is false of what may be a secret in the wrong place, which no message shows.
func isPlainKey(name string) bool {
	return name != "" && len(name) <= 32 && strings.Trim(strings.ToLower(name), "abcdefghijklmnopqrstuvwxyz0123456789_-") == ""
}

// suggest names the nearest of the known words, or all of them if none is near.
func suggest(word string, known []string) string {
	word = strings.ToLower(word)
	best, least := "", len(word)/3+2
	for _, k := range known[:min(len(known), 100)] {
		k = k[:min(len(k), maxNameSize)]
		distance := levenshtein.ComputeDistance(word, strings.ToLower(k))
		if len(word) > 2 && strings.Contains(k, word) {
			distance = min(distance, 2)
		}
		if distance < least {
			best, least = k, distance
		}
	}
	switch {
	case best != "":
		return "did you mean " + best + "?"
	case len(known) == 0:
		return "there are none"
	}
	return "the choices are " + strings.Join(known[:min(len(known), 20)], ", ")
}
