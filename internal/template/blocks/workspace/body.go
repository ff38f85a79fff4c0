package workspace

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/coder-vcluster/provisionerd/internal/document"
	"github.com/coder-vcluster/provisionerd/internal/ram"
	"github.com/coder-vcluster/provisionerd/internal/template/check"
	"github.com/coder-vcluster/provisionerd/internal/template/eval"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// body reads the arguments of an evaluated block, and reports mistakes at the
// place where they were written. A block that was left out reads as its defaults.
type body struct {
	instance *eval.Instance
	schema   *eval.Schema
	value    cty.Value // an object, or null
	path     string    // empty, or ends in a dot
	diags    *hcl.Diagnostics
	// documents reads sensitive text; see [body.reader].
	documents document.Reader
	files     fs.FS
}

// diagnostic describes a mistake in an argument, or in the block if name is empty.
func (b body) diagnostic(severity hcl.DiagnosticSeverity, name, summary, detail string, args ...any) *hcl.Diagnostic {
	at := origin{b.instance, name}
	if b.path != "" {
		// The arguments of nested blocks are checked against each other.
		at.path = ""
	}
	return &hcl.Diagnostic{
		Severity: severity,
		Summary:  summary,
		Detail:   b.instance.Address + ": " + fmt.Sprintf(detail, args...),
		Subject:  new(b.instance.Range(strings.TrimSuffix(b.path+name, "."))),
		Extra:    extra{origins: []origin{at}},
	}
}

func (b body) fail(name, summary, detail string, args ...any) {
	*b.diags = append(*b.diags, b.diagnostic(hcl.DiagError, name, summary, detail, args...))
}

func (b body) warn(name, summary, detail string, args ...any) {
	*b.diags = append(*b.diags, b.diagnostic(hcl.DiagWarning, name, summary, detail, args...))
}

func (b body) invalid(name, detail string, args ...any) {
	b.fail(name, "Invalid "+b.path+name, detail, args...)
}

func (b body) present() bool { return !b.value.IsNull() }

// marked returns an argument or nested block with its marks, or null.
func (b body) marked(name string) cty.Value {
	if !b.present() {
		if attr := b.schema.Attributes[name]; attr != nil && attr.Default != cty.NilVal {
			return attr.Default
		}
		return cty.NullVal(cty.DynamicPseudoType)
	}
	value := b.value.GetAttr(name)
	if unmarked, _ := value.UnmarkDeep(); !unmarked.IsWhollyKnown() && (b.schema.Attributes[name] != nil || !unmarked.IsKnown()) {
		b.invalid(name, "The value is not known until the cluster exists, but is needed to make it. Do not use the cluster's endpoint or kubeconfig here.")
		return cty.NullVal(cty.DynamicPseudoType)
	}
	return value
}

func (b body) get(name string) cty.Value {
	value, _ := b.marked(name).UnmarkDeep()
	return value
}

func (b body) nested(name, path string, value cty.Value) body {
	value, marks := value.Unmark()
	if !value.IsNull() && len(marks) > 0 {
		attrs := value.AsValueMap()
		for key, attr := range attrs {
			attrs[key] = attr.WithMarks(marks)
		}
		value = cty.ObjectVal(attrs)
	}
	return body{b.instance, &b.schema.Blocks[name].Schema, value, b.path + path + ".", b.diags, b.documents, b.files}
}

func (b body) block(name string) body { return b.nested(name, name, b.marked(name)) }

func (b body) blocks(name string) []body {
	var list []body
	if value := b.get(name); !value.IsNull() {
		for i, element := range value.AsValueSlice() {
			list = append(list, b.nested(name, name+"."+strconv.Itoa(i), element))
		}
	}
	return list
}

func (b body) text(name string) string {
	if value := b.get(name); !value.IsNull() {
		return value.AsString()
	}
	return ""
}

// reader returns the reader for an argument that holds YAML or JSON.
func (b body) reader(name string) document.Reader {
	if b.marked(name).IsMarked() {
		return b.documents
	}
	return document.Reader{RAM: b.documents.RAM}
}

// mapping reads an argument that holds one YAML or JSON mapping. Like kubectl patch, it takes the first of several.
func (b body) mapping(name string) (map[string]any, error) {
	mappings, err := b.reader(name).Mappings([]byte(b.text(name)))
	if len(mappings) > 1 {
		b.warn(name, "Documents left out", "%s has %d YAML documents, and only the first is used. Make one document of them.", b.path+name, len(mappings))
	}
	if len(mappings) == 0 {
		return map[string]any{}, err
	}
	return mappings[0], nil
}

// unreadable reports an argument whose text could not be read. The remedy is for mistakes in writing it.
func (b body) unreadable(name string, err error, remedy string) {
	if _, limit := errors.AsType[*document.LimitError](err); limit || errors.Is(err, ram.ErrLimit) {
		remedy = "Make it smaller."
	}
	text := b.text(name)
	b.invalid(name, "%v. %s", err, remedy)
	locateText((*b.diags)[len(*b.diags)-1], b.files, text, err)
}

func (b body) flag(name string) bool {
	value := b.get(name)
	return !value.IsNull() && value.True()
}

// texts and textMap leave out null elements, which is how HCL says "unset".
func (b body) texts(name string) []string {
	var list []string
	if value := b.get(name); !value.IsNull() {
		for _, element := range value.AsValueSlice() {
			if !element.IsNull() {
				list = append(list, element.AsString())
			}
		}
	}
	return list
}

func (b body) textMap(name string) map[string]string {
	entries := map[string]string{}
	if value := b.get(name); !value.IsNull() {
		for key, element := range value.AsValueMap() {
			if !element.IsNull() {
				entries[key] = element.AsString()
			}
		}
	}
	return entries
}

func choice[T ~string](b body, name string, allowed ...T) T {
	value := T(b.text(name))
	if !slices.Contains(allowed, value) {
		b.invalid(name, "%q is not allowed. Use one of %q.", value, allowed)
	}
	return value
}

// valid reports the problems that one of Kubernetes' validators found.
func (b body) valid(name, value string, problems []string) string {
	if len(problems) > 0 {
		b.invalid(name, "Kubernetes does not accept %q: %s.", value, strings.Join(problems, "; "))
	}
	return value
}

func (b body) quantity(name, text string) resource.Quantity {
	if quantity, ok := check.ParseQuantity(text); ok {
		return quantity
	}
	b.invalid(name, "%q is not a Kubernetes quantity. %s", text, check.QuantityAdvice(text))
	return resource.Quantity{}
}

func (b body) quantities(name string) corev1.ResourceList {
	entries := b.textMap(name)
	list := corev1.ResourceList{}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		list[corev1.ResourceName(key)] = b.quantity(name, entries[key])
	}
	return list
}

func (b body) duration(name string) time.Duration {
	duration, err := time.ParseDuration(b.text(name))
	if err != nil || duration <= 0 {
		b.invalid(name, `%q is not a duration. Write one such as "90s" or "10m".`, b.text(name))
	}
	return duration
}

func (b body) digests(names ...string) map[string]string {
	digests := map[string]string{}
	for _, name := range names {
		digests[name] = spec.Digest(b.get(name).GoString())
	}
	return digests
}

// extra is the Extra of this package's diagnostics.
type extra struct {
	origins []origin
	// endangersData says that a change is refused, and not the template as such.
	endangersData bool
	// insecure is [check.Finding.Insecure].
	insecure bool
}

// origin is an argument whose value has led to a diagnostic.
type origin struct {
	instance *eval.Instance
	// path is empty for the whole block.
	path string
}

// IsFedBy says whether one of some blocks has a say in the values that led to a diagnostic.
func IsFedBy(diag *hcl.Diagnostic, wanted func(*eval.Block) bool) bool {
	found, _ := hcl.DiagnosticExtra[extra](diag)
	return slices.ContainsFunc(found.origins, func(o origin) bool { return o.instance.Block.IsFedBy(o.path, wanted) })
}
