package eval

import "github.com/zclconf/go-cty/cty"

// Schema describes the body of a resource, a data source or a nested block.
type Schema struct {
	Description string
	Attributes  map[string]*Attribute
	Blocks      map[string]*NestedBlock
	// Removed says what to write in place of each attribute that older templates have.
	Removed map[string]string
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
}

// Type returns the object type of a value that follows the schema.
func (s *Schema) Type() cty.Type {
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
