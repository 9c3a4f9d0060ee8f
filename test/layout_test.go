package test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/weir/weir/"

// rows are the project's layers, from the top. A package imports from its own row or a lower one,
// and a folder stands for all that is inside it. What needs something from above declares an interface.
var rows = [][]string{
	{"bench", "test", "internal/testenv"}, // weir itself uses none of these
	{"cmd/weir", "internal/cli"},
	{"internal/api", "internal/console"},
	{"internal/agent", "internal/config"},
	{"internal/engine", "internal/report", "internal/store", "internal/notify"},
	{"internal/defend", "internal/throttle"},
	{"internal/detect"},
	{"internal/incident", "internal/rule"},
	{"internal/source", "internal/meter", "internal/flow"},
	{"internal/traffic", "internal/learn", "internal/hugepage"},
}

func within(pkg, folder string) bool { return pkg == folder || strings.HasPrefix(pkg, folder+"/") }

// rowOf returns -1 for a package in no row.
func rowOf(pkg string) int {
	return slices.IndexFunc(rows, func(folders []string) bool {
		return slices.ContainsFunc(folders, func(folder string) bool { return within(pkg, folder) })
	})
}

// The files are parsed, not built, so that those of every system are checked. Tests may import anything.
func TestImportsPointDown(t *testing.T) {
	checked := 0
	check(t, fs.WalkDir(os.DirFS(".."), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && (entry.Name()[0] == '.' || entry.Name() == "testdata" || entry.Name() == "node_modules"):
			return fs.SkipDir
		case path.Ext(name) == ".go" && !strings.HasSuffix(name, "_test.go"):
			checked += checkImports(t, name)
		}
		return nil
	}))
	if checked == 0 {
		t.Errorf("nothing imports from %s: has the module been renamed?", module)
	}
}

// checkImports returns how many of the project's packages a file imports.
func checkImports(t *testing.T, name string) (checked int) {
	pkg := path.Dir(name)
	if rowOf(pkg) < 0 {
		t.Errorf("%s is in no row: give its package one", name)
	}
	file, err := parser.ParseFile(token.NewFileSet(), filepath.Join("..", name), nil, parser.ImportsOnly)
	check(t, err)
	for _, spec := range file.Imports {
		full, err := strconv.Unquote(spec.Path.Value)
		check(t, err)
		imported, ours := strings.CutPrefix(full, module)
		if !ours {
			continue
		}
		checked++
		if rowOf(imported) < rowOf(pkg) {
			t.Errorf("%s imports %s, which is above it", name, imported)
		}
		if within(pkg, "internal/learn") && !within(imported, "internal/learn") {
			t.Errorf("%s imports %s, but machine learning knows nothing of networks", name, imported)
		}
	}
	return checked
}
