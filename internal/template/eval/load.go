package eval

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"golang.org/x/sync/errgroup"

	"github.com/coder-vcluster/provisionerd/internal/template/eval/budget"
)

// concurrentModules is how many modules are fetched and parsed at a time.
const concurrentModules = 4

// Config is a loaded template. It never changes, so it may be evaluated any
// number of times, also concurrently.
type Config struct {
	files   fs.FS
	root    *tree
	sources map[string]*hcl.File
	diags   hcl.Diagnostics
	// environment holds the values of TF_VAR_NAME, by name.
	environment map[string]string
}

// tree is a module in its place among the calls.
type tree struct {
	*module
	key      string
	children map[*call]*tree
	// parent has the call that leads here, and origin is what its source and version came to.
	parent *tree
	call   *call
	origin origin
	// constants holds the variables and locals that the calls' sources have needed.
	constants map[string]cty.Value
}

type loader struct {
	problems
	files    fs.FS
	resolver ModuleResolver
	meter    *budget.Meter
	folders  sync.Map // by path, a func() *folder
	modules  map[*folder]*module
	size     sourceCount

	environment map[string]string
	// functions is nil until a module's source is more than a literal.
	functions *hcl.EvalContext
}

// Load reads the template at the root of files, and the modules that it calls.
// A nil resolver finds local modules only. After an error, the Config still
// gives the sources for its message. environ is searched for TF_VAR_NAME.
func Load(ctx context.Context, files fs.FS, resolver ModuleResolver, environ ...string) (*Config, hcl.Diagnostics) {
	if resolver == nil {
		resolver = localModules{}
	}
	config, err := budget.Within(ctx, budget.MaxTime, func(meter *budget.Meter) *Config {
		return (&loader{files: files, resolver: resolver, meter: meter, modules: map[*folder]*module{}, environment: variablesIn(environ)}).load()
	})
	if err != nil {
		config = &Config{root: &tree{module: &module{}}, diags: abandoned(err)}
	}
	return config, slices.Clone(config.diags)
}

func (l *loader) load() *Config {
	top := l.folder(".")
	if top.unreadable != nil {
		l.add(hcl.Diagnostics{{Severity: hcl.DiagError, Summary: "Cannot load the template", Detail: sentence("There is nothing to evaluate: " + top.unreadable.Error())}})
	}
	root := &tree{module: l.module(top)}
	calls, declarations := 0, 0
	for depth, level := 0, []*tree{root}; len(level) > 0; depth++ {
		for _, t := range level {
			calls += len(t.calls)
			declarations += len(t.declarations)
			l.checkSize(t, depth, calls, declarations)
		}
		if l.errors > 0 {
			break
		}
		level = l.descend(level)
	}
	config := &Config{files: l.files, root: root, sources: map[string]*hcl.File{}, diags: l.list, environment: l.environment}
	for f := range l.modules {
		maps.Copy(config.sources, f.sources)
	}
	return config
}

func (l *loader) checkSize(t *tree, depth, calls, declarations int) {
	switch {
	case l.errors > 0:
	case len(t.calls) > 0 && depth == budget.MaxModuleDepth:
		l.stopped(t.calls[0].at, budget.Exceeded("modules call each other more than %d levels deep", budget.MaxModuleDepth))
	case calls > budget.MaxModuleCalls:
		l.stopped(t.calls[0].at, budget.Exceeded("it has more than %d module calls", budget.MaxModuleCalls))
	case declarations > budget.MaxDeclarations:
		l.stopped(t.declarations[0].at, budget.Exceeded("it has more than %d blocks and locals", budget.MaxDeclarations))
	}
}

// folder parses a folder once, however many calls lead to it. It is safe for
// concurrent use.
func (l *loader) folder(dir string) *folder {
	once, _ := l.folders.LoadOrStore(dir, sync.OnceValue(func() *folder { return readFolder(l.meter.Context(), l.files, dir, &l.size) }))
	return once.(func() *folder)()
}

func (l *loader) module(f *folder) *module {
	if l.modules[f] == nil {
		l.modules[f] = readModule(&l.problems, l.meter, f)
	}
	return l.modules[f]
}

// descend loads the modules that one level of the tree calls.
func (l *loader) descend(level []*tree) []*tree {
	type fetch struct {
		problems
		call   *call
		child  *tree
		folder *folder
	}
	var fetches []*fetch
	for _, parent := range level {
		parent.children = map[*call]*tree{}
		for _, c := range parent.calls {
			child := &tree{key: strings.TrimPrefix(parent.key+"."+c.name, "."), parent: parent, call: c, origin: l.originOf(parent, c)}
			parent.children[c], fetches = child, append(fetches, &fetch{call: c, child: child})
		}
	}
	if l.errors > 0 {
		return nil
	}
	l.meter.Wait(func() {
		var group errgroup.Group
		group.SetLimit(concurrentModules)
		for _, f := range fetches {
			group.Go(func() error {
				defer f.survive(f.call.at)
				f.folder = l.follow(&f.problems, f.child)
				return nil
			})
		}
		_ = group.Wait() // Each fetch holds its own failure.
	})
	var next []*tree
	for _, f := range fetches {
		before := l.errors
		if l.add(f.list) {
			f.child.module, next = l.module(f.folder), append(next, f.child)
		}
		if l.errors == before {
			f.call.checkArguments(&l.problems, f.child.module)
		}
	}
	return next
}

func (l *loader) follow(p *problems, t *tree) *folder {
	ctx, c, key := l.meter.Context(), t.call, t.key
	if !p.alive(ctx, c.at) {
		return nil
	}
	var f *folder
	dir, err := l.resolver.Resolve(ctx, ModuleCall{Key: key, Source: t.origin.source, Version: t.origin.version, ParentDir: t.parent.dir, Range: c.source.Range()})
	if err == nil {
		f = l.folder(dir)
		err = f.unreadable
	}
	if err != nil {
		p.errorf(c.source.Range(), "Cannot load module", "Module %q: %s", key, sentence(err.Error()))
	}
	return f
}

type localModules struct{}

func (localModules) Resolve(_ context.Context, call ModuleCall) (string, error) {
	dir := path.Join(call.ParentDir, call.Source)
	if !strings.HasPrefix(call.Source, "./") && !strings.HasPrefix(call.Source, "../") || !fs.ValidPath(dir) {
		return "", errors.New("only a folder of the template can be its source here")
	}
	return dir, nil
}

// Sources returns the parsed files of all modules by their paths. Their text has
// no byte order mark and no CRLF, and ranges refer to that text.
func (c *Config) Sources() map[string]*hcl.File { return maps.Clone(c.sources) }

// Variables describes the root module's variables, in the order written.
func (c *Config) Variables() []Variable {
	var variables []Variable
	for _, d := range c.root.declarations {
		if v, ok := d.content.(*variable); ok {
			variables = append(variables, v.Variable)
		}
	}
	return variables
}

// Files returns those of the template and its modules, by the paths that path.module leads to.
func (c *Config) Files() fs.FS { return c.files }

// ModuleCall is a module block whose source has to be found.
type ModuleCall struct {
	// Key joins the names of the calls that lead here, such as "a.b".
	Key     string
	Source  string
	Version string
	// ParentDir is the calling module's folder, and "." for the root module.
	ParentDir string
	// Range covers the source argument.
	Range hcl.Range
}

// ModuleResolver finds modules. It is asked about a call before the calls that
// its module makes, and about the calls of one module concurrently.
type ModuleResolver interface {
	// Resolve returns the module's folder in the file system that is being
	// loaded, after adding it there if need be.
	Resolve(ctx context.Context, call ModuleCall) (dir string, err error)
}
