package kubernetes

import (
	"reflect"
	"regexp"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/coder-vcluster/provisionerd/internal/template/eval"
)

// This file derives a block's schema from one of client-go's types. A field's name is its JSON
// name in snake case, a struct is a block, and a list of structs is a repeated block with a name
// in the singular. exceptions.go has what the provider does otherwise.

// shape is a schema, and how to turn its values into JSON.
type shape struct {
	schema eval.Schema
	// fields holds the attributes and blocks that go into the object, by their name in the schema.
	fields map[string]*field
}

type field struct {
	// key is the name in JSON.
	key      string
	encoding encoding
	// many says that the JSON is a list.
	many bool
	// nested is nil for an attribute.
	nested *shape
	// fromServer says that the API server fills in the field if the template does not.
	fromServer bool
}

// encoding says how an attribute's text, or each of its elements, is written in JSON.
type encoding int

const (
	asIs encoding = iota
	asInteger
	asOctal
	asIntOrString
	asQuantity
	asBase64
	// asWritten is asIs for bytes that the template has already put into base64.
	asWritten
)

// deriver keeps the shapes that several types share, such as that of a pod.
type deriver struct {
	shapes map[reflect.Type]*shape
	rules  map[string]rule
}

func newDeriver() *deriver { return &deriver{map[reflect.Type]*shape{}, exceptions()} }

func (d *deriver) shapeOf(ty reflect.Type) *shape {
	if known := d.shapes[ty]; known != nil {
		return known
	}
	s := d.unsealed(ty)
	s.schema.Seal()
	d.shapes[ty] = s
	return s
}

func (d *deriver) unsealed(ty reflect.Type) *shape {
	s := &shape{eval.Schema{Attributes: map[string]*eval.Attribute{}, Blocks: map[string]*eval.NestedBlock{}}, map[string]*field{}}
	d.addFields(s, ty)
	return s
}

func (d *deriver) addFields(s *shape, ty reflect.Type) {
	for member := range ty.Fields() {
		key, _, _ := strings.Cut(member.Tag.Get("json"), ",")
		exception, listed := d.rules[ty.Name()+"."+key]
		if !listed {
			exception = d.rules[key]
		}
		switch {
		case member.Type == reflect.TypeFor[metav1.TypeMeta]() || exception.omit:
		case member.Anonymous && key == "":
			d.addFields(s, member.Type)
		default:
			d.addField(s, key, member.Type, exception)
		}
	}
}

func (d *deriver) addField(s *shape, key string, ty reflect.Type, exception rule) {
	f, name := &field{key: key, fromServer: exception.fromServer}, snake(key)
	if ty.Kind() == reflect.Pointer {
		ty = ty.Elem()
	}
	if f.many = ty.Kind() == reflect.Slice; f.many {
		ty = ty.Elem()
	}
	valueType, how := scalar(ty)
	if valueType == cty.NilType && f.many {
		name = singular(name)
	}
	if exception.name != "" {
		name = exception.name
	}
	s.fields[name] = f
	if valueType == cty.NilType {
		f.nested = d.shapeOf(ty)
		s.schema.Blocks[name] = &eval.NestedBlock{Schema: f.nested.schema}
		if !f.many {
			s.schema.Blocks[name].MaxItems = 1
		}
		return
	}
	if f.encoding = how; exception.encoding != asIs {
		f.encoding = exception.encoding
	}
	if f.encoding == asOctal || exception.text {
		valueType = cty.String
	}
	if f.many {
		valueType = cty.List(valueType)
	}
	s.schema.Attributes[name] = &eval.Attribute{
		Type: valueType, Optional: !exception.readOnly, Computed: exception.fromServer, Early: true, Default: exception.fallback,
		Sensitive: exception.sensitive, PublicKeys: true,
	}
}

// scalar returns cty.NilType for a type that is a block.
func scalar(ty reflect.Type) (cty.Type, encoding) {
	switch ty {
	case reflect.TypeFor[resource.Quantity]():
		return cty.String, asQuantity
	case reflect.TypeFor[intstr.IntOrString]():
		return cty.String, asIntOrString
	case reflect.TypeFor[[]byte]():
		return cty.String, asBase64
	}
	switch ty.Kind() {
	case reflect.String:
		return cty.String, asIs
	case reflect.Bool:
		return cty.Bool, asIs
	case reflect.Int32, reflect.Int64:
		return cty.Number, asInteger
	case reflect.Map:
		element, how := scalar(ty.Elem())
		return cty.Map(element), how
	default:
		return cty.NilType, asIs
	}
}

var wordEnds = regexp.MustCompile(`([a-z0-9])([A-Z])|([A-Z])([A-Z][a-z][a-z])`)

// snake turns clusterIPs into cluster_ips, and loadBalancerIPMode into load_balancer_ip_mode.
func snake(key string) string {
	return strings.ToLower(wordEnds.ReplaceAllString(key, "${1}${3}_${2}${4}"))
}

func singular(name string) string {
	if strings.HasSuffix(name, "ss") || name == "tls" {
		return name
	}
	return strings.TrimSuffix(name, "s")
}
