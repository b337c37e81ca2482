package api_test

import (
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
)

const promisedFile = "testdata/promised.txt"

var promise = flag.Bool("promise", false, "add new exported names to "+promisedFile)

// What any package outside an internal folder exports is promised for good.
func TestExportedNamesAreKept(t *testing.T) {
	promised, exported := strings.Split(strings.TrimSpace(readFile(t, promisedFile)), "\n"), exportedByModule(t)
	for _, line := range promised {
		if !slices.Contains(exported, line) {
			t.Errorf("this was promised to users, and is gone or changed; keep it, and add a new name beside it:\n%s", line)
		}
	}
	added := slices.DeleteFunc(exported, func(line string) bool { return slices.Contains(promised, line) })
	if *promise {
		all := slices.Sorted(slices.Values(append(promised, added...)))
		if err := os.WriteFile(promisedFile, []byte(strings.Join(all, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if len(added) > 0 {
		t.Errorf("these are new; unexport them or, if users need them for good, run \"go test ./api -promise\":\n%s", strings.Join(added, "\n"))
	}
}

func TestManualShowsTheExample(t *testing.T) {
	_, shown, _ := strings.Cut(readFile(t, "../docs/api.md"), "```go\n")
	if shown, _, _ = strings.Cut(shown, "```"); shown == "" || !strings.Contains(readFile(t, "example_test.go"), shown) {
		t.Errorf("the Go in docs/api.md is not that of example_test.go, which is compiled:\n%s", shown)
	}
}

func readFile(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// exportedByModule has a line for each name, with all of it that a user's code can depend on.
func exportedByModule(t *testing.T) (lines []string) {
	declared := map[string][]string{}
	err := filepath.WalkDir("..", func(path string, d fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case d.IsDir() && path != ".." && (d.Name() == "internal" || d.Name() == "testdata" || strings.HasPrefix(d.Name(), ".")):
			return fs.SkipDir
		case !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err == nil && file.Name.Name != "main" {
			pkg := strings.TrimPrefix(filepath.Dir(path), "../")
			declared[pkg] = append(declared[pkg], declaredBy(file)...)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for pkg, all := range declared {
		for _, line := range reachable(all) {
			lines = append(lines, pkg+"."+line)
		}
	}
	slices.Sort(lines)
	return lines
}

// reachable drops the lines of unexported types, but for the fields and methods that an exported one gets by embedding them.
func reachable(all []string) (lines []string) {
	for _, line := range all {
		outer, inner, embeds := strings.Cut(line, " embeds ")
		switch inner = strings.TrimPrefix(inner, "*"); {
		case !token.IsExported(line):
		case !embeds || token.IsExported(inner) || strings.Contains(inner, "."):
			lines = append(lines, line)
		default:
			for _, other := range all {
				if member, ok := strings.CutPrefix(other, inner+"."); ok {
					lines = append(lines, outer+"."+member)
				}
			}
		}
	}
	return lines
}

func declaredBy(file *ast.File) (lines []string) {
	for n := range ast.Preorder(file) {
		if f, ok := n.(*ast.FuncType); ok {
			f.Params, f.Results = unnamed(f.Params), unnamed(f.Results)
		}
	}
	for _, decl := range file.Decls {
		switch d := decl.(type) {
		case *ast.FuncDecl:
			lines = append(lines, describeFunc(d)...)
		case *ast.GenDecl:
			lines = append(lines, describeValues(d)...)
			for _, spec := range d.Specs {
				if s, ok := spec.(*ast.TypeSpec); ok {
					lines = append(lines, describeType(s)...)
				}
			}
		}
	}
	return lines
}

// unnamed drops the names of parameters, which no caller depends on.
func unnamed(list *ast.FieldList) *ast.FieldList {
	if list == nil {
		return nil
	}
	var fields []*ast.Field
	for _, f := range list.List {
		fields = append(fields, slices.Repeat([]*ast.Field{{Type: f.Type}}, max(len(f.Names), 1))...)
	}
	return &ast.FieldList{List: fields}
}

func describeFunc(d *ast.FuncDecl) []string {
	line := d.Name.Name + " " + types.ExprString(d.Type)
	if d.Recv != nil {
		receiver, isPointer := strings.CutPrefix(types.ExprString(d.Recv.List[0].Type), "*")
		if line = receiver + "." + line; isPointer {
			line += ", of a pointer"
		}
	}
	if !d.Name.IsExported() {
		return nil
	}
	return []string{line}
}

func describeType(s *ast.TypeSpec) []string {
	structure, ok := s.Type.(*ast.StructType)
	if !ok {
		return []string{s.Name.Name + " type " + types.ExprString(s.Type)} // an interface whole, since it may not grow
	}
	lines := []string{s.Name.Name + " type struct"}
	for _, f := range structure.Fields.List {
		what := types.ExprString(f.Type)
		if f.Tag != nil {
			if name, _, _ := strings.Cut(reflect.StructTag(strings.Trim(f.Tag.Value, "`")).Get("json"), ","); name != "" {
				what += fmt.Sprintf(", in JSON %q", name)
			}
		}
		if len(f.Names) == 0 {
			lines = append(lines, s.Name.Name+" embeds "+what)
		}
		for _, name := range f.Names {
			if name.IsExported() {
				lines = append(lines, s.Name.Name+"."+name.Name+" "+what)
			}
		}
	}
	return lines
}

func describeValues(d *ast.GenDecl) (lines []string) {
	var given *ast.ValueSpec // a constant without a value repeats the one before
	for iota, spec := range d.Specs {
		s, ok := spec.(*ast.ValueSpec)
		if !ok {
			return nil
		} else if d.Tok == token.VAR || len(s.Values) > 0 {
			given = s
		}
		for i, name := range s.Names {
			line := name.Name + " " + d.Tok.String()
			if given.Type != nil {
				line += " " + types.ExprString(given.Type)
			}
			if d.Tok == token.CONST && !strings.HasPrefix(name.Name, "Max") { // a limit may rise
				line += " = " + strings.ReplaceAll(types.ExprString(given.Values[i]), "iota", fmt.Sprint(iota))
			}
			if name.IsExported() {
				lines = append(lines, line)
			}
		}
	}
	return lines
}
