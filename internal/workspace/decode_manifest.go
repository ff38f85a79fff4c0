package workspace

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
)

// decodeManifest adds each object to declared, with the address of its block.
func decodeManifest(b body, ctx Context, declared map[Ref]string) Manifest {
	namespace := b.text("namespace")
	manifest := Manifest{
		Address:   b.instance.Address,
		Target:    choice(b, "target", TargetCluster, TargetHost),
		Namespace: b.valid("namespace", namespace, validation.IsDNS1123Label(namespace)),
	}
	if manifest.Target == TargetHost {
		manifest.Namespace = HostNamespace(ctx.WorkspaceID)
		if namespace != "default" && namespace != manifest.Namespace {
			b.invalid("namespace", "A host manifest goes into the workspace's own namespace. Remove this argument.")
		}
	}
	objects, err := ParseObjects(b.text("content"))
	if err != nil {
		b.invalid("content", "%v. Mend the YAML, or write it with yamlencode({...}).", err)
	}
	for _, object := range objects {
		what := object.GetKind() + " " + object.GetName()
		if manifest.Target == TargetHost {
			checkHostObject(b, object, what, manifest.Namespace, ctx.Policy)
		}
		ref := RefTo(manifest.Target, object).Identity()
		ref.Namespace = cmp.Or(ref.Namespace, manifest.Namespace)
		if other, ok := declared[ref]; ok {
			b.invalid("content", "%s is also declared by %s. Remove one of them.", what, other)
		}
		declared[ref] = manifest.Address
		// These come along with `kubectl get -o yaml`, and make an apply fail.
		for _, field := range []string{"resourceVersion", "uid", "managedFields", "creationTimestamp"} {
			unstructured.RemoveNestedField(object.Object, "metadata", field)
		}
		object.SetLabels(overlay(object.GetLabels(), map[string]string{LabelWorkspaceID: ctx.WorkspaceID}))
	}
	manifest.Objects = objects
	return manifest
}

func checkHostObject(b body, object *unstructured.Unstructured, what, namespace string, policy Policy) {
	if kind := object.GroupVersionKind().GroupKind().String(); !slices.Contains(policy.HostKinds, kind) {
		b.invalid("content", "The operator does not allow %s on the host. Use one of %q, or ask for it to be added to --host-kinds.", kind, policy.HostKinds)
	}
	if other := object.GetNamespace(); other != "" && other != namespace {
		b.invalid("content", "%s names the namespace %q, but a host manifest cannot leave the workspace's own. Remove metadata.namespace.", what, other)
	}
	reserved := []string{ClusterName, KubeconfigSecret, AgentSet, StorageSet, RecordSecret, ExposeName, pullSecretName, controlPlanePolicy}
	if name := object.GetName(); slices.Contains(reserved, name) || strings.HasPrefix(name, StorageSet+"-") {
		b.invalid("content", "The provisioner uses the name %q on the host. Give the %s another.", name, object.GetKind())
	}
}

// Defines says whether one of the objects is a CRD that serves a kind.
func Defines(objects []*unstructured.Unstructured, kind schema.GroupVersionKind) bool {
	return slices.ContainsFunc(objects, func(object *unstructured.Unstructured) bool {
		group, _, _ := unstructured.NestedString(object.Object, "spec", "group")
		name, _, _ := unstructured.NestedString(object.Object, "spec", "names", "kind")
		return group == kind.Group && name == kind.Kind
	})
}

// ParseObjects reads Kubernetes objects from YAML or JSON documents. It passes
// over empty documents and opens Lists.
func ParseObjects(text string) ([]*unstructured.Unstructured, error) {
	reader := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(strings.TrimPrefix(text, "\ufeff"))))
	var objects []*unstructured.Unstructured
	for number := 1; ; number++ {
		document, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return objects, nil
		}
		if err == nil {
			document, err = yaml.YAMLToJSONStrict(document)
		}
		var content any
		if err == nil {
			err = utiljson.Unmarshal(document, &content)
		}
		if err == nil {
			objects, err = appendObjects(objects, content)
		}
		if err != nil {
			return nil, fmt.Errorf("document %d: %w", number, err)
		}
	}
}

func appendObjects(objects []*unstructured.Unstructured, content any) ([]*unstructured.Unstructured, error) {
	if content == nil {
		return objects, nil
	}
	fields, ok := content.(map[string]any)
	if !ok {
		return nil, errors.New("expected a mapping with apiVersion, kind and metadata")
	}
	object := &unstructured.Unstructured{Object: fields}
	if items, ok := fields["items"].([]any); object.GetKind() == "List" || ok && strings.HasSuffix(object.GetKind(), "List") {
		for i, item := range items {
			var err error
			if objects, err = appendObjects(objects, item); err != nil {
				return nil, fmt.Errorf("item %d: %w", i+1, err)
			}
		}
		return objects, nil
	}
	for _, field := range []string{"apiVersion", "kind", "metadata.name"} {
		if value, _, _ := unstructured.NestedString(fields, strings.Split(field, ".")...); value == "" {
			return nil, fmt.Errorf("%s is missing or not a string", field)
		}
	}
	// The accessors would silently drop all labels because of one that is a number.
	for _, field := range []string{"labels", "annotations"} {
		if _, _, err := unstructured.NestedNullCoercingStringMap(fields, "metadata", field); err != nil {
			return nil, fmt.Errorf("metadata.%s of %s %s must map strings to strings; quote numbers and booleans", field, object.GetKind(), object.GetName())
		}
	}
	return append(objects, object), nil
}
