package eval

import "github.com/zclconf/go-cty/cty"

// Schema describes the body of a resource, a data source or a nested block.
type Schema struct {
	Description string
	Attributes  map[string]*Attribute
	Blocks      map[string]*NestedBlock
	// Removed says what to write in place of each attribute that older templates have.
	Removed map[string]string
	// Unread names arguments and blocks of a provider block that are accepted, and never evaluated.
	Unread []string
	// WriteOnly maps the dotted path of each write-only argument to that of its revision.
	WriteOnly map[string]string

	// sealed is nil until [Schema.Seal].
	sealed *summary
}

// summary is what takes a walk through a whole schema to find out.
type summary struct {
	ty           cty.Type
	hasSensitive bool
}

// Seal makes a large schema quick to evaluate. It must not change afterwards, and its nested blocks should be sealed first.
func (s *Schema) Seal() { s.sealed = &summary{s.Type(), s.hasSensitive()} }

func (s *Schema) hasSensitive() bool {
	if s.sealed != nil {
		return s.sealed.hasSensitive
	}
	return hasAttribute(s, func(a *Attribute) bool { return a.Sensitive })
}

// Attribute is one argument or result. Without Required or Optional it is a
// result only, and a template may not set it.
type Attribute struct {
	Type        cty.Type
	Description string
	Required    bool
	Optional    bool
	// Computed says that the block type fills in the value when it is null.
	Computed bool
	// Default replaces a null argument. cty.NilVal means that there is none.
	Default   cty.Value
	Sensitive bool
	// PublicKeys says that of a Sensitive map only the values are secret.
	PublicKeys bool
	// Deprecated is the warning that a template gets for setting the argument.
	Deprecated string

	// Late marks a result that is known only after the infrastructure exists.
	Late bool
	// Early marks an argument that is needed before the infrastructure exists.
	// A template in which a Late result can reach it, a count or a for_each is
	// refused.
	Early bool
	// Independent marks a result that no argument of its block influences, so
	// that a Late value in an argument does not make it late too.
	Independent bool
}

// Nesting says how the blocks of one name appear in their parent's value.
type Nesting int

// The kinds of nesting.
const (
	NestingList   Nesting = iota // a list, in the order written
	NestingSet                   // a set
	NestingSingle                // one object, or null
)

// NestedBlock describes the blocks of one name inside a body.
type NestedBlock struct {
	Schema
	Nesting  Nesting
	MinItems int
	MaxItems int // 0 means no limit
	// OrArgument says that the blocks, a NestingList of attributes, may also be written as one list of objects.
	OrArgument bool
}

// Type returns the object type of a value that follows the schema.
func (s *Schema) Type() cty.Type {
	if s.sealed != nil {
		return s.sealed.ty
	}
	attrs := make(map[string]cty.Type, len(s.Attributes)+len(s.Blocks))
	for name, attr := range s.Attributes {
		attrs[name] = attr.Type
	}
	for name, block := range s.Blocks {
		switch element := block.Type(); block.Nesting {
		case NestingList:
			attrs[name] = cty.List(element)
		case NestingSet:
			attrs[name] = cty.Set(element)
		case NestingSingle:
			attrs[name] = element
		}
	}
	return cty.Object(attrs)
}

// argumentType returns what an argument that stands for the blocks must hold.
func (n *NestedBlock) argumentType() cty.Type {
	var optional []string
	for name, attr := range n.Attributes {
		if !attr.Required {
			optional = append(optional, name)
		}
	}
	return cty.List(cty.ObjectWithOptionalAttrs(n.Type().AttributeTypes(), optional))
}

// Secret marks an attribute as sensitive, and returns it.
func Secret(attr *Attribute) *Attribute {
	attr.Sensitive = true
	return attr
}

// Text returns an unmarked string's text, which is empty if the string is null or not known.
func Text(value cty.Value) string {
	if !value.IsKnown() || value.IsNull() {
		return ""
	}
	return value.AsString()
}
