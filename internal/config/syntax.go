package config

import (
	"errors"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

// The parser keeps each node's whole path, so its memory grows with depth and with keys' lengths.
const (
	maxFileSize = 1 << 20
	maxTokens   = 100_000
	maxBrackets = 16
	maxIndent   = 64
	maxKeySize  = 128
)

// parse returns the file's one document, or nil if it has only comments or is not YAML.
func (l *ledger) parse(text string) ast.Node {
	whole := Problem{File: l.file}
	if strings.TrimSpace(text) == "" {
		// A reload can catch a file that an editor has just emptied.
		l.add(whole.saying("the file is empty: write {} to ask for the defaults"))
		return nil
	}
	if l.checkLines(text); len(l.problems) > 0 {
		return nil
	}
	tokens := lexer.Tokenize(text)
	if l.checkTokens(tokens); len(l.problems) > 0 {
		return nil
	}
	file, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if err != nil {
		problem := whole.saying("this is not YAML")
		if syntax, ok := errors.AsType[yaml.Error](err); ok && syntax.GetToken() != nil {
			// The whole error would quote the lines around, and their secrets.
			problem = l.at(syntax.GetToken()).saying("this is not YAML: %s", syntax.GetMessage())
		}
		l.add(problem)
		return nil
	}
	var body ast.Node
	for _, doc := range file.Docs {
		if doc.Body != nil && doc.Body.Type() != ast.DirectiveType && body == nil {
			body = doc.Body
		}
	}
	return body
}

func (l *ledger) at(t *token.Token) Problem { return Problem{File: l.file, Line: t.Position.Line} }

func (l *ledger) checkLines(text string) {
	at := Problem{File: l.file}
	for line := range strings.Lines(text) {
		at.Line++
		content := strings.TrimLeft(line, " \t\u00a0\n")
		if content == "" || content[0] == '#' {
			continue
		}
		if indent := line[:len(line)-len(content)]; strings.Contains(indent, "\t") {
			l.add(at.saying("the line is indented with a tab: YAML needs spaces"))
		} else if code, _, _ := strings.Cut(content, "#"); strings.Contains(indent, "\u00a0") || strings.Contains(code, ":\u00a0") {
			l.add(at.saying("the line has a no-break space where YAML needs a plain one"))
		}
	}
}

func (l *ledger) checkTokens(tokens token.Tokens) {
	if len(tokens) > maxTokens {
		l.add(Problem{File: l.file, Message: "the file has too many values: move long lists to a networks_file"})
		return
	}
	var brackets int
	var begun, ended bool
	for _, t := range tokens {
		indent, keySize := 0, 0
		switch t.Type {
		case token.CommentType:
			continue
		case token.DocumentHeaderType, token.DocumentEndType:
			ended = begun
			continue
		case token.SequenceStartType, token.MappingStartType:
			brackets++
		case token.SequenceEndType, token.MappingEndType:
			brackets = max(brackets-1, 0)
		case token.SequenceEntryType, token.MappingKeyType:
			indent = t.Position.Column
		case token.MappingValueType:
			if t.Prev != nil {
				indent, keySize = t.Prev.Position.Column, len(t.Prev.Value)
			}
		}
		switch {
		case ended:
			l.add(l.at(t).saying("a second YAML document begins: remove the --- or ... above it"))
		case brackets > maxBrackets, brackets == 0 && indent > maxIndent:
			l.add(l.at(t).saying("this is nested too deeply"))
		case keySize > maxKeySize:
			l.add(l.at(t).saying("the key is too long"))
		default:
			begun = begun || t.Type == token.MappingValueType
			continue
		}
		return
	}
}

// aliases gives each alias the value of the latest anchor of its name before it.
type aliases struct {
	anchors map[string]ast.Node
	values  map[*ast.AliasNode]ast.Node
}

func (a aliases) Visit(node ast.Node) ast.Visitor {
	switch n := node.(type) {
	case *ast.AnchorNode:
		a.anchors[n.Name.GetToken().Value] = n.Value
	case *ast.AliasNode:
		a.values[n] = a.anchors[n.Value.GetToken().Value]
	}
	return a
}
