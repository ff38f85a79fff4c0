package eval

import (
	"maps"
	"slices"
	"strconv"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/coder-vcluster/provisionerd/internal/template/eval/budget"
	"github.com/coder-vcluster/provisionerd/internal/template/eval/funcs"
	"github.com/coder-vcluster/provisionerd/internal/template/eval/syntax"
)

// body is the content of a block that has a schema.
type body struct {
	schema    *Schema
	at        hcl.Range
	arguments []argument
	blocks    []nested
	// lists holds the arguments that stand for nested blocks.
	lists []argument
}

type argument struct {
	*hcl.Attribute
	value *syntax.Expr
}

// nested is a nested block. A dynamic one has forEach and iterator.
type nested struct {
	name     string
	body     *body
	forEach  *syntax.Expr
	iterator string
}

// readBody also returns the whole content, for the caller's own arguments and blocks.
func (e *evaluation) readBody(schema *Schema, source layers, at hcl.Range, own []string, ownBlocks ...hcl.BlockHeaderSchema) (*body, *hcl.BodyContent) {
	names := slices.Sorted(maps.Keys(schema.Attributes))
	headers := append(slices.Clone(ownBlocks), header("dynamic", "type"))
	for _, name := range slices.Sorted(maps.Keys(schema.Blocks)) {
		if headers = append(headers, header(name)); schema.Blocks[name].OrArgument {
			own = append(slices.Clone(own), name)
		}
	}
	for _, name := range schema.Unread {
		own, headers = append(slices.Clone(own), name), append(headers, header(name))
	}
	content := source.content(&e.problems, slices.Concat(names, own, slices.Collect(maps.Keys(schema.Removed))), headers...)
	b := &body{schema: schema, at: at}
	for _, name := range names {
		if schema.Attributes[name].Required && content.Attributes[name] == nil {
			e.missing(at, name)
		}
	}
	for _, attr := range written(content.Attributes) {
		switch rule := schema.Attributes[attr.Name]; {
		case schema.Removed[attr.Name] != "":
			e.errorf(attr.NameRange, "Unsupported argument", "An argument named %q is not expected here. %s", attr.Name, schema.Removed[attr.Name])
		case schema.Blocks[attr.Name] != nil:
			b.lists = append(b.lists, argument{attr, e.compile(attr.Expr)})
		case rule == nil:
		case !rule.Required && !rule.Optional:
			e.errorf(attr.NameRange, "Read-only attribute", "%q is a result of the block, and cannot be set. Remove it.", attr.Name)
		default:
			b.arguments = append(b.arguments, argument{attr, e.compile(attr.Expr)})
		}
	}
	for _, block := range content.Blocks {
		switch rule := schema.Blocks[blockName(block)]; {
		case slices.Contains(schema.Unread, blockName(block)):
		case rule != nil && content.Attributes[blockName(block)] != nil:
			e.errorf(block.DefRange, "Duplicate "+blockName(block), "%q is written both as an argument and as a block. Use one of the two.", blockName(block))
		case rule != nil && block.Type == "dynamic":
			b.blocks = append(b.blocks, e.readDynamic(&rule.Schema, block))
		case rule != nil:
			inner, _ := e.readBody(&rule.Schema, layers{block.Body}, block.DefRange, nil)
			b.blocks = append(b.blocks, nested{name: block.Type, body: inner})
		case block.Type == "dynamic":
			e.errorf(block.LabelRanges[0], "Unsupported block type", "Blocks of type %q are not expected here.%s",
				block.Labels[0], didYouMean(block.Labels[0], maps.Keys(schema.Blocks)))
		}
	}
	return b, content
}

func (e *evaluation) readDynamic(schema *Schema, block *hcl.Block) nested {
	content := layers{block.Body}.content(&e.problems, []string{"for_each", "iterator"}, header("content"))
	n := nested{name: block.Labels[0], iterator: block.Labels[0], forEach: e.required(content.Attributes, "for_each", block.DefRange)}
	if attr := content.Attributes["iterator"]; attr != nil {
		if n.iterator = hcl.ExprAsKeyword(attr.Expr); n.iterator == "" {
			e.errorf(attr.Expr.Range(), "Invalid dynamic iterator name", "The iterator must be a single name, without quotes.")
		}
	}
	if len(content.Blocks) != 1 {
		e.errorf(block.DefRange, "Invalid dynamic block", "A dynamic block must have exactly one content block.")
		return n
	}
	n.body, _ = e.readBody(schema, layers{content.Blocks[0].Body}, block.DefRange, nil)
	return n
}

func (b *body) link(l *linker, outer use) {
	within := func(name string, early bool) use {
		u := outer
		if u.argument == "" {
			u.argument = name
		}
		u.dotted += name + "."
		if early {
			u.early = strconv.Quote(name)
		}
		return u
	}
	for _, arg := range b.arguments {
		l.expression(arg.value, within(arg.Name, b.schema.Attributes[arg.Name].Early))
	}
	for _, arg := range b.lists {
		l.expression(arg.value, within(arg.Name, hasAttribute(&b.schema.Blocks[arg.Name].Schema, isEarly)))
	}
	for _, n := range b.blocks {
		u := within(n.name, false)
		if n.forEach != nil {
			l.expression(n.forEach, within(n.name, hasAttribute(n.body.schema, isEarly)))
			u.names = append(slices.Clone(u.names), n.iterator)
		}
		n.body.link(l, u)
	}
}

func isEarly(a *Attribute) bool { return a.Early }

// hasAttribute reports whether an attribute at any depth passes the test.
func hasAttribute(schema *Schema, test func(*Attribute) bool) bool {
	for _, attr := range schema.Attributes {
		if test(attr) {
			return true
		}
	}
	for _, block := range schema.Blocks {
		if hasAttribute(&block.Schema, test) {
			return true
		}
	}
	return false
}

// value returns an object of the schema's type, and notes in ranges where its
// parts stand.
func (b *body) value(f *frame, ctx *hcl.EvalContext, prefix string, ranges map[string]hcl.Range) cty.Value {
	attrs := make(map[string]cty.Value, len(b.schema.Attributes)+len(b.schema.Blocks))
	f.meter.Spend((1 + len(b.schema.Attributes)) * valueSlotCost)
	for name, rule := range b.schema.Attributes {
		if attrs[name] = rule.Default; rule.Default == cty.NilVal {
			attrs[name] = cty.NullVal(rule.Type)
		}
	}
	for _, arg := range b.arguments {
		rule := b.schema.Attributes[arg.Name]
		ranges[prefix+arg.Name] = arg.Range
		switch value := f.typed(arg.value, ctx, rule.Type, strconv.Quote(arg.Name)); {
		case !value.IsNull():
			attrs[arg.Name] = value
			if rule.Deprecated != "" {
				f.warnf(arg.NameRange, "Argument is deprecated", "%s", rule.Deprecated)
			}
		case rule.Required:
			f.errorf(arg.Range, "Missing required argument", "The argument %q is required, but its value is null.", arg.Name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(b.schema.Blocks)) {
		attrs[name] = b.nestedValue(f, ctx, name, prefix+name, ranges)
	}
	for _, arg := range b.lists {
		ranges[prefix+arg.Name] = arg.Range
		if value := f.typed(arg.value, ctx, b.schema.Blocks[arg.Name].argumentType(), strconv.Quote(arg.Name)); !value.IsNull() {
			attrs[arg.Name] = value
		}
	}
	return cty.ObjectVal(attrs)
}

// nestedValue returns all nested blocks of one name.
func (b *body) nestedValue(f *frame, ctx *hcl.EvalContext, name, path string, ranges map[string]hcl.Range) cty.Value {
	rule := b.schema.Blocks[name]
	var elements []cty.Value
	known, last := true, b.at
	for _, n := range b.blocks {
		if n.name != name {
			continue
		}
		contexts, ok := n.contexts(f, ctx)
		known = known && ok
		f.meter.ExpectElements(float64(len(elements) + len(contexts)))
		for _, ctx := range contexts {
			at := path
			if len(elements) == 0 {
				ranges[path] = n.body.at
			}
			if rule.Nesting != NestingSingle {
				at += "." + strconv.Itoa(len(elements))
			}
			ranges[at], last = n.body.at, n.body.at
			elements = append(elements, n.body.value(f, ctx, at+".", ranges))
		}
	}
	most := rule.MaxItems
	if rule.Nesting == NestingSingle {
		most = 1
	}
	switch {
	case !known:
	case most > 0 && len(elements) > most:
		f.errorf(last, "Too many "+name+" blocks", "No more than %d %q blocks are allowed here. Merge them, or remove one.", most, name)
	case len(elements) < rule.MinItems:
		f.errorf(b.at, "Insufficient "+name+" blocks", "At least %d %q blocks are required here.", rule.MinItems, name)
	case f.ok():
		return rule.gather(elements)
	}
	return cty.UnknownVal(rule.gather(nil).Type())
}

func (n *NestedBlock) gather(elements []cty.Value) cty.Value {
	switch empty := len(elements) == 0; {
	case n.Nesting == NestingSingle && empty:
		return cty.NullVal(n.Type())
	case n.Nesting == NestingSingle:
		return elements[0]
	case n.Nesting == NestingSet && empty:
		return cty.SetValEmpty(n.Type())
	case n.Nesting == NestingSet:
		return cty.SetVal(elements)
	}
	return funcs.ListOf(n.Type(), elements)
}

// contexts returns a context for each block that n stands for, if that is known.
func (n nested) contexts(f *frame, ctx *hcl.EvalContext) (contexts []*hcl.EvalContext, known bool) {
	if n.forEach == nil {
		return []*hcl.EvalContext{ctx}, true
	}
	value, marks := f.value(n.forEach, ctx).Unmark()
	switch {
	case value.IsNull() || !value.CanIterateElements() && value.Type() != cty.DynamicPseudoType:
		f.errorf(n.forEach.Range(), "Invalid dynamic for_each value", "The for_each of a dynamic block must be a list, a set or a map, and not null.")
		return nil, false
	case !value.IsKnown() || !value.Length().IsKnown():
		return nil, false
	}
	f.meter.Spend(value.LengthInt() * budget.ValueCost)
	for key, element := range value.Elements() {
		contexts = append(contexts, extend(ctx, map[string]cty.Value{n.iterator: pair(key.WithMarks(marks), element.WithMarks(marks))}))
	}
	return contexts, true
}
