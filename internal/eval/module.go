package eval

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/coder-vcluster/provisionerd/internal/eval/budget"
	"github.com/coder-vcluster/provisionerd/internal/eval/syntax"
)

// module is the content of one folder.
type module struct {
	dir          string
	sources      map[string]*hcl.File
	declarations []*declaration
	byAddress    map[string]*declaration
	calls        []*call
	moves        []move
	// tfvars holds what the root module's variable files set.
	tfvars map[string]given

	diags      hcl.Diagnostics
	unreadable error
}

// declaration is a top-level block, or one local.
type declaration struct {
	kind   string
	labels []string
	// address is how the module refers to it, such as var.a or data.http.b.
	address string
	at      hcl.Range
	body    layers
	// content is nil for what needs a schema, which comes with an evaluation.
	content content
}

// reader reads one module.
type reader struct {
	problems
	*module
	ctx   context.Context
	files fs.FS
	meter *budget.Meter
	// size counts the source text of all modules.
	size *atomic.Int64
}

func newReader(ctx context.Context, files fs.FS, dir string, size *atomic.Int64) *reader {
	m := &module{dir: dir, sources: map[string]*hcl.File{}, byAddress: map[string]*declaration{}}
	return &reader{module: m, ctx: ctx, files: files, meter: budget.NewMeter(ctx, budget.MaxTime), size: size}
}

func readModule(ctx context.Context, files fs.FS, dir string, size *atomic.Int64) *module {
	r := newReader(ctx, files, dir, size)
	names, err := r.list()
	if err != nil {
		r.unreadable = err
		r.add(hcl.Diagnostics{{Severity: hcl.DiagError, Summary: "Cannot load the template", Detail: fmt.Sprintf("There is nothing to evaluate: %s.", err)}})
	}
	for i, name := range slices.Concat(names.primary, names.overrides) {
		before := r.errors
		if file := r.parse(name); r.errors == before {
			r.declareAll(file.Body, i >= len(names.primary))
		}
	}
	for _, d := range r.declarations {
		r.decode(d)
	}
	if dir == "." && r.errors == 0 {
		r.readVariableFiles(names.tfvars)
	}
	r.checkMoves()
	r.diags = r.problems.list
	return r.module
}

// fileNames lists a module's files in the order in which they take effect.
type fileNames struct{ primary, overrides, tfvars []string }

func (r *reader) list() (fileNames, error) {
	var names fileNames
	entries, err := fs.ReadDir(r.files, r.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return names, fmt.Errorf("there is no folder %s", r.dir)
	}
	if err != nil {
		return names, err
	}
	var automatic []string
	for _, entry := range entries {
		name := path.Join(r.dir, entry.Name())
		switch base := strings.TrimSuffix(entry.Name(), ".json"); {
		case entry.IsDir() || strings.HasPrefix(base, "."):
		case base == "override.tf" || strings.HasSuffix(base, "_override.tf"):
			names.overrides = append(names.overrides, name)
		case strings.HasSuffix(base, ".tf"):
			names.primary = append(names.primary, name)
		case base == "terraform.tfvars":
			names.tfvars = append(names.tfvars, name)
		case strings.HasSuffix(base, ".auto.tfvars"):
			automatic = append(automatic, name)
		}
	}
	names.tfvars = append(names.tfvars, automatic...)
	if len(names.primary)+len(names.overrides) == 0 {
		return names, fmt.Errorf("the folder %q has no .tf or .tf.json file", r.dir)
	}
	return names, nil
}

// parse returns nil only after an error.
func (r *reader) parse(name string) *hcl.File {
	start := hcl.Range{Filename: name, Start: hcl.InitialPos, End: hcl.InitialPos}
	if !r.alive(r.ctx, start) {
		return nil
	}
	text, err := fs.ReadFile(r.files, name)
	if err != nil {
		r.errorf(start, "Cannot read file", "%s.", err)
		return nil
	}
	if size := int64(min(len(text), syntax.MaxSource)); r.size.Add(size) > budget.MaxSources {
		r.stopped(start, budget.Exceeded("its .tf files and those of its modules hold more than %d MiB", budget.MaxSources>>20))
		return nil
	}
	file, diags := syntax.ParseFile(name, text)
	r.add(diags)
	if file != nil {
		r.sources[name] = file
	}
	return file
}

func (r *reader) declareAll(file hcl.Body, override bool) {
	content := layers{file}.content(&r.problems, nil,
		header("resource", "type", "name"), header("data", "type", "name"), header("module", "name"),
		header("variable", "name"), header("locals"), header("output", "name"), header("check", "name"),
		header("terraform"), header("provider", "name"), header("moved"),
		header("import"), header("removed"), header("ephemeral", "type", "name"), header("action", "type", "name"))
	for _, block := range content.Blocks {
		switch block.Type {
		case "import", "removed", "ephemeral", "action":
			r.refuse(block.DefRange, describeBlock(block))
		case "terraform":
			r.readSettings(block)
		case "moved":
			r.readMove(block)
		case "locals":
			for _, attr := range written(layers{block.Body}.attributes(&r.problems)) {
				value := &local{r.compile(attr.Expr)}
				r.declare(&declaration{kind: "local", address: "local." + attr.Name, at: attr.NameRange, content: value}, override)
			}
		default:
			r.declareBlock(block, override)
		}
	}
}

func (r *reader) declareBlock(block *hcl.Block, override bool) {
	for i, label := range block.Labels {
		if !validName(label) {
			r.errorf(block.LabelRanges[i], "Invalid name",
				"%q cannot be a name. Begin with a letter or an underscore, and go on with letters, digits, underscores and dashes.", label)
			return
		}
	}
	address := strings.Join(block.Labels, ".")
	switch block.Type {
	case "resource":
	case "variable":
		address = "var." + address
	case "provider":
		if !r.checkProvider(block) {
			return
		}
		fallthrough
	default:
		address = block.Type + "." + address
	}
	r.declare(&declaration{kind: block.Type, labels: block.Labels, address: address, at: block.DefRange, body: layers{block.Body}}, override)
}

// validName spares plain names HCL's lexer, which is slow to start.
func validName(name string) bool {
	const plain = "abcdefghijklmnopqrstuvwxyz_"
	return name != "" && strings.Trim(name, plain) == "" || hclsyntax.ValidIdentifier(name)
}

func (r *reader) declare(d *declaration, override bool) {
	switch first := r.byAddress[d.address]; {
	case first != nil && override && first.kind == d.kind:
		first.body, first.content = append(first.body, d.body...), d.content
	case first != nil:
		r.errorf(d.at, "Duplicate declaration", "%s is already declared at %s. Rename or remove one of them.", d.address, first.at)
	case override && d.kind != "provider":
		r.errorf(d.at, "Nothing to override", "An override file can only change what another file declares, and none declares %s.", d.address)
	default:
		r.byAddress[d.address] = d
		r.declarations = append(r.declarations, d)
	}
}

func (r *reader) decode(d *declaration) {
	defer r.survive(d.at)
	switch d.kind {
	case "variable":
		d.content = r.readVariable(d)
	case "output":
		d.content = r.readOutput(d)
	case "check":
		d.content = r.readCheck(d)
	case "module":
		c := r.readCall(d)
		d.content, r.calls = c, append(r.calls, c)
	}
}

// describeBlock gives a block's header as it is written.
func describeBlock(block *hcl.Block) string {
	text := block.Type
	for _, label := range block.Labels {
		text += fmt.Sprintf(" %q", label)
	}
	return text + " block"
}
