package eval

import (
	"fmt"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/coder-vcluster/provisionerd/internal/template/eval/budget"
)

// module is the content of one folder.
type module struct {
	dir          string
	declarations []*declaration
	byAddress    map[string]*declaration
	calls        []*call
	moves        []move
	removals     []removal
	// tfvars holds what the root module's variable files set.
	tfvars map[string]given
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
	// inCheck says that this is a data source inside a check block, whose failures are warnings.
	inCheck bool
}

// reader reads one module.
type reader struct {
	*problems
	*module
	meter   *budget.Meter
	sources map[string]*hcl.File
}

func readModule(p *problems, meter *budget.Meter, f *folder) *module {
	r := &reader{p, &module{dir: f.dir, byAddress: map[string]*declaration{}}, meter, f.sources}
	if !p.add(f.list) {
		return r.module
	}
	for _, name := range f.primary {
		r.declareAll(f.sources[name].Body, false)
	}
	for _, name := range f.overrides {
		r.declareAll(f.sources[name].Body, true)
	}
	for _, d := range r.declarations {
		r.decode(d)
	}
	r.readVariableFiles(f.tfvars)
	r.checkMoves()
	r.checkRemovals()
	return r.module
}

func (r *reader) declareAll(file hcl.Body, override bool) {
	content := layers{file}.content(r.problems, nil,
		header("resource", "type", "name"), header("data", "type", "name"), header("module", "name"),
		header("variable", "name"), header("locals"), header("output", "name"), header("check", "name"),
		header("terraform"), header("provider", "name"), header("moved"),
		header("import"), header("removed"), header("ephemeral", "type", "name"), header("action", "type", "name"))
	for _, block := range content.Blocks {
		switch block.Type {
		case "import", "action":
			r.refuse(block.DefRange, describeBlock(block))
		case "removed":
			r.readRemoved(block)
		case "check":
			r.declareBlock(block, override)
			r.declareScoped(block)
		case "terraform":
			r.readSettings(block)
		case "moved":
			r.readMove(block)
		case "locals":
			for _, attr := range written(layers{block.Body}.attributes(r.problems)) {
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
	if r.meter.Err() != nil {
		return
	}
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
