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
	"sync/atomic"

	"github.com/hashicorp/hcl/v2"
	"golang.org/x/sync/errgroup"

	"github.com/coder-vcluster/provisionerd/internal/eval/budget"
)

// concurrentModules is how many modules are fetched and parsed at a time.
const concurrentModules = 4

// Config is a loaded template. It never changes, so it may be evaluated any
// number of times, also concurrently.
type Config struct {
	files   fs.FS
	root    *tree
	sources map[string]*hcl.File
	// failure holds Load's diagnostics if there is an error among them.
	failure hcl.Diagnostics
}

// tree is a module in its place among the calls.
type tree struct {
	*module
	key      string
	children map[*call]*tree
}

type loader struct {
	problems
	files    fs.FS
	resolver ModuleResolver
	modules  sync.Map // by folder, a func() *module
	size     atomic.Int64
}

// Load reads the template at the root of files, and the modules that it calls.
// A nil resolver finds local modules only. After an error, the Config still
// gives the sources for its message.
func Load(ctx context.Context, files fs.FS, resolver ModuleResolver) (*Config, hcl.Diagnostics) {
	if resolver == nil {
		resolver = localModules{}
	}
	l := &loader{files: files, resolver: resolver}
	config := &Config{files: files, root: &tree{module: l.module(ctx, ".")}, sources: map[string]*hcl.File{}}
	calls, declarations := 0, 0
	for depth, level := 0, []*tree{config.root}; len(level) > 0; depth++ {
		for _, t := range level {
			maps.Copy(config.sources, t.sources)
			l.add(t.diags)
			calls += len(t.calls)
			declarations += len(t.declarations)
			l.checkSize(t, depth, calls, declarations)
		}
		if l.errors > 0 {
			break
		}
		level = l.descend(ctx, level)
	}
	if l.errors > 0 {
		config.failure = l.list
	}
	return config, slices.Clone(l.list)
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

// module parses a folder once, however many calls lead to it.
func (l *loader) module(ctx context.Context, dir string) *module {
	once, _ := l.modules.LoadOrStore(dir, sync.OnceValue(func() *module { return readModule(ctx, l.files, dir, &l.size) }))
	return once.(func() *module)()
}

// descend loads the modules that one level of the tree calls.
func (l *loader) descend(ctx context.Context, level []*tree) []*tree {
	var group errgroup.Group
	group.SetLimit(concurrentModules)
	var next []*tree
	var reports []*problems
	for _, parent := range level {
		parent.children = map[*call]*tree{}
		for _, c := range parent.calls {
			child, report := &tree{key: strings.TrimPrefix(parent.key+"."+c.name, ".")}, &problems{}
			parent.children[c] = child
			next, reports = append(next, child), append(reports, report)
			group.Go(func() error {
				defer report.survive(c.at)
				child.module = l.follow(ctx, report, c, child.key, parent.dir)
				return nil
			})
		}
	}
	_ = group.Wait() // Failures are in the reports.
	for _, report := range reports {
		l.add(report.list)
	}
	return slices.DeleteFunc(next, func(t *tree) bool { return t.module == nil })
}

func (l *loader) follow(ctx context.Context, p *problems, c *call, key, parentDir string) *module {
	if !p.alive(ctx, c.at) {
		return nil
	}
	dir, err := l.resolver.Resolve(ctx, ModuleCall{Key: key, Source: c.source, Version: c.version, ParentDir: parentDir, Range: c.sourceAt})
	if err != nil {
		p.errorf(c.sourceAt, "Cannot load module", "Module %q: %s.", key, strings.TrimSuffix(err.Error(), "."))
		return nil
	}
	m := l.module(ctx, dir)
	switch {
	case m.unreadable != nil:
		p.errorf(c.sourceAt, "Cannot load module", "Module %q: %s.", key, m.unreadable)
		return nil
	case !m.diags.HasErrors():
		c.checkArguments(p, m)
	}
	return m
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

// DeclaresResource reports whether the root module has a resource whose type
// begins with the prefix. It reads as much as it can of files with errors.
func DeclaresResource(files fs.FS, typePrefix string) bool {
	r := newReader(context.Background(), files, ".", new(atomic.Int64))
	names, _ := r.list()
	schema := &hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{header("resource", "type", "name")}}
	for _, name := range slices.Concat(names.primary, names.overrides) {
		file := r.parse(name)
		if file == nil {
			continue
		}
		content, _, _ := file.Body.PartialContent(schema)
		if slices.ContainsFunc(content.Blocks, func(b *hcl.Block) bool { return strings.HasPrefix(b.Labels[0], typePrefix) }) {
			return true
		}
		// After a syntax error the parser may have skipped whole blocks.
		if r.errors > 0 && mentionsResource(string(file.Bytes), typePrefix) {
			return true
		}
	}
	return false
}

func mentionsResource(text, typePrefix string) bool {
	for line := range strings.Lines(text) {
		if words := strings.Fields(line); len(words) > 1 && words[0] == "resource" && strings.HasPrefix(strings.Trim(words[1], `"`), typePrefix) {
			return true
		}
	}
	return false
}
