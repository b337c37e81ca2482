package e2e

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/muster/muster/"

// mayImport lists the project's own packages, by prefix, that each may import. The longest key that fits applies.
var mayImport = map[string][]string{
	"api": {"internal/envelope", "internal/roundtrip"}, "cgroup": {"internal/cgroupfs"}, "consensus": {}, "topology": {}, "internal/fit": {}, "internal/pack": {}, "internal/resize": {}, "ebpf": {}, "internal/wire": {"internal/resize"}, "internal/e2e": {},
	"internal/e2e/chaos":       {"api"},
	"internal/cgroupfs":        {},
	"internal/imagetest":       {},
	"internal/roundtrip":       {},
	"internal/envelope":        {},
	"internal/taskname":        {},
	"internal/transcript":      {},
	"internal/limit":           {},
	"internal/workflowtest":    {"api"},
	"agent/internal/image":     {"api", "internal/imagefetch"},
	"internal/imagefetch":      {"api"},
	"internal/calendar":        {"api"},
	"internal/mountpath":       {"api"},
	"internal/workflow":        {"api", "internal/calendar", "internal/scheduler", "internal/state"},
	"internal/state":           {"api", "internal/calendar", "internal/fit", "internal/mountpath", "internal/resize"},
	"internal/scheduler":       {"api", "internal/fit", "internal/pack", "internal/state"},
	"internal/controller":      {"api", "internal/state"},
	"internal/sim":             {"api", "internal/controller", "internal/fit", "internal/resize", "internal/scheduler", "internal/state"},
	"internal/sim/swf":         {"api", "internal/sim"},
	"internal/keeper":          {"cgroup", "internal/cgroupfs", "internal/keeper", "internal/resident", "internal/wire"},
	"internal/resident":        {},
	"internal/gpus":            {"internal/gpus", "topology"},
	"agent/internal/logs":      {"internal/keeper", "internal/wire"},
	"agent/internal/runner":    {"agent/internal/image", "agent/internal/logs", "api", "cgroup", "ebpf", "internal/cgroupfs", "internal/imagefetch", "internal/keeper", "internal/mountpath", "internal/resize", "internal/taskname", "internal/wire"},
	"agent/internal/leader":    {"api", "consensus", "internal/calendar", "internal/controller", "internal/fit", "internal/resize", "internal/scheduler", "internal/state", "internal/wire", "internal/workflow"},
	"agent/internal/dashboard": {},
	"agent/internal/doctor":    {"api", "cgroup", "consensus", "ebpf", "internal/scheduler", "internal/state", "internal/wire"},
	"agent/internal/metrics":   {"agent/internal/leader", "agent/internal/runner", "api", "consensus", "internal/controller", "internal/scheduler", "internal/state", "internal/wire", "internal/workflow"},
	"agent/internal/server":    {"agent/internal/dashboard", "agent/internal/doctor", "agent/internal/leader", "api", "consensus", "internal/calendar", "internal/controller", "internal/envelope", "internal/fit", "internal/resize", "internal/roundtrip", "internal/scheduler", "internal/state", "internal/wire", "internal/workflow"},
	"agent":                    {"agent/internal", "api", "cgroup", "consensus", "ebpf", "internal", "topology"},
	"cmd/muster":               {"agent", "api", "cmd/muster", "internal/calendar", "internal/gpus", "internal/mountpath", "internal/resident", "internal/sim", "internal/taskname", "topology"},
}

// Every package may import the limits.
const anybodys = "internal/limit"

// The core does no I/O of its own, reads no clock, draws no random number and needs no cgo.
var (
	core        = []string{"internal/calendar", "internal/controller", "internal/fit", "internal/mountpath", "internal/pack", "internal/resize", "internal/scheduler", "internal/sim", "internal/state", "internal/workflow"}
	coreImports = []string{
		"archive/zip", "cmp", "crypto/sha256", "embed", "encoding/binary", "errors", "fmt", "io", "iter", "maps", "math", "math/bits", "path", "reflect", "regexp", "slices", "sort",
		"strconv", "strings", "sync", "time", "github.com/fxamacker/cbor/v2", "github.com/robfig/cron/v3", "github.com/tidwall/btree",
	}
	impure = []string{
		"time.Now", "time.Since", "time.Until", "time.After", "time.AfterFunc", "time.Sleep", "time.Tick", "time.NewTimer", "time.NewTicker", "time.Local",
		"time.LoadLocation", "zip.OpenReader", "fmt.Print", "fmt.Printf", "fmt.Println", "api.NewClient", "api.DefaultSocket", "api.UserDir",
	}
)

func TestLayout(t *testing.T) {
	documented := map[string]bool{}
	must(t, filepath.WalkDir("../..", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
		if err != nil {
			return err
		}
		path = strings.TrimPrefix(path, "../../")
		documented[filepath.Dir(path)] = documented[filepath.Dir(path)] || file.Doc != nil
		checkImports(t, path, file)
		if slices.Contains(core, filepath.Dir(path)) {
			checkPure(t, path, file)
		}
		return nil
	}))
	for dir, ok := range documented {
		equal(t, dir+" says what it is for", ok, true)
	}
}

func checkImports(t *testing.T, path string, file *ast.File) {
	rule := filepath.Dir(path)
	for ; mayImport[rule] == nil; rule = filepath.Dir(rule) {
		if rule == "." {
			t.Fatalf("%s has no place in the layout", path)
		}
	}
	for _, spec := range file.Imports {
		imported, _ := strconv.Unquote(spec.Path.Value)
		own, isOwn := strings.CutPrefix(imported, module)
		within := func(prefix string) bool { return strings.HasPrefix(own+"/", prefix+"/") }
		if isOwn && !slices.ContainsFunc(mayImport[rule], within) && own != anybodys || !isOwn && slices.Contains(core, rule) && !slices.Contains(coreImports, imported) {
			t.Errorf("%s may not import %s", path, imported)
		}
	}
}

func checkPure(t *testing.T, path string, file *ast.File) {
	for n := range ast.Preorder(file) {
		switch n := n.(type) {
		case *ast.GoStmt:
			t.Errorf("%s starts a goroutine", path)
		case *ast.SelectorExpr:
			if pkg, ok := n.X.(*ast.Ident); ok && slices.Contains(impure, pkg.Name+"."+n.Sel.Name) {
				t.Errorf("%s uses %s.%s", path, pkg.Name, n.Sel.Name)
			}
		}
	}
}
