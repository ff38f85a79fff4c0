// Package kube talks to one Kubernetes API server about objects of any kind,
// and rides out its passing failures. It knows nothing of workspaces.
package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/coder-vcluster/provisionerd/internal/document"
)

// FieldManager is the name under which this program owns fields.
const FieldManager = "provisionerd"

// Object is a Kubernetes object of any kind.
type Object = unstructured.Unstructured

// Key names an object, or without a name the objects of a kind.
type Key struct {
	schema.GroupVersionKind
	Namespace, Name string
}

// KeyOf returns an object's key.
func KeyOf(object *Object) Key {
	return Key{object.GroupVersionKind(), object.GetNamespace(), object.GetName()}
}

func (k Key) String() string {
	switch {
	case k.Name == "" && k.Namespace == "":
		return k.Kind
	case k.Name == "":
		return k.Kind + " in " + k.Namespace
	case k.Namespace == "":
		return k.Kind + " " + k.Name
	}
	return k.Kind + " " + k.Namespace + "/" + k.Name
}

// Error is a request that failed.
type Error struct {
	Key Key
	Err error
}

func (e *Error) Error() string { return fmt.Sprintf("%s: %v", e.Key, e.Err) }
func (e *Error) Unwrap() error { return e.Err }

// Client is safe for concurrent use. Every error that its requests return is an *[Error].
type Client struct {
	config  *rest.Config
	http    *http.Client
	rest    rest.Interface
	dynamic dynamic.Interface
	served  discovery
	network networkCache
}

// New returns a client. It sends no request.
func New(config *rest.Config) (*Client, error) {
	config = dynamic.ConfigFor(config)
	// The server's own priority and fairness decides how fast is too fast.
	config.QPS = -1
	config.UserAgent = FieldManager
	config.WarningHandlerWithContext = rest.NoWarnings{}
	config.GroupVersion, config.APIPath = nil, "/"
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	restClient, err := rest.UnversionedRESTClientForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	return &Client{config: config, http: httpClient, rest: restClient, dynamic: dynamic.New(restClient)}, nil
}

// Close drops the client's idle connections.
func (c *Client) Close() { utilnet.CloseIdleConnectionsFor(c.http.Transport) }

// Ready asks the server, once, whether it is ready and accepts the client.
func (c *Client) Ready(ctx context.Context) error {
	return c.rest.Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
}

// Version returns the API server's version, such as "1.34.3".
func (c *Client) Version(ctx context.Context) (string, error) {
	data, err := c.rest.Get().AbsPath("/version").Do(ctx).Raw()
	var info version.Info
	if err == nil {
		err = json.Unmarshal(data, &info)
	}
	return strings.TrimPrefix(info.GitVersion, "v"), err
}

// LastLines returns the end of a container's log.
func (c *Client) LastLines(ctx context.Context, pod Key, container string, lines int) (string, error) {
	data, err := c.rest.Get().AbsPath("/api/v1/namespaces", pod.Namespace, "pods", pod.Name, "log").
		Param("container", container).Param("tailLines", strconv.Itoa(lines)).Param("limitBytes", "65536").Do(ctx).Raw()
	if err != nil {
		return "", &Error{pod, err}
	}
	return strings.TrimSpace(string(data)), nil
}

func (c *Client) resource(ctx context.Context, key Key) (dynamic.ResourceInterface, error) {
	found, err := c.Discover(ctx, key.GroupVersionKind)
	if err != nil {
		return nil, err
	}
	resource := c.dynamic.Resource(key.GroupVersion().WithResource(found.Name))
	if found.Namespaced {
		return resource.Namespace(key.Namespace), nil
	}
	return resource, nil
}

func request[T any](ctx context.Context, c *Client, key Key, send func(context.Context, dynamic.ResourceInterface) (T, error)) (T, error) {
	var result T
	resource, err := c.resource(ctx, key)
	if err != nil {
		return result, err
	}
	if err := retry(ctx, func(ctx context.Context) error {
		result, err = send(ctx, resource)
		return err
	}); err != nil {
		return result, &Error{key, err}
	}
	return result, nil
}

// Get returns an object, or nil if there is none.
func (c *Client) Get(ctx context.Context, key Key) (*Object, error) {
	object, err := request(ctx, c, key, func(ctx context.Context, r dynamic.ResourceInterface) (*Object, error) {
		return r.Get(ctx, key.Name, metav1.GetOptions{})
	})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return object, err
}

// List returns the objects of a kind that match a label selector.
func (c *Client) List(ctx context.Context, key Key, selector string) ([]Object, error) {
	list, err := request(ctx, c, key, func(ctx context.Context, r dynamic.ResourceInterface) (*unstructured.UnstructuredList, error) {
		return r.List(ctx, metav1.ListOptions{LabelSelector: selector, ResourceVersion: listVersion(ctx)})
	})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// Create creates an object, or posts it to a subresource of the one that it names.
func (c *Client) Create(ctx context.Context, key Key, object *Object, options metav1.CreateOptions, subresource ...string) (*Object, error) {
	options.FieldManager = FieldManager
	return request(ctx, c, key, func(ctx context.Context, r dynamic.ResourceInterface) (*Object, error) {
		return r.Create(ctx, object, options, subresource...)
	})
}

// Update replaces an object, or one of its subresources.
func (c *Client) Update(ctx context.Context, object *Object, subresource ...string) (*Object, error) {
	return request(ctx, c, KeyOf(object), func(ctx context.Context, r dynamic.ResourceInterface) (*Object, error) {
		return r.Update(ctx, object, metav1.UpdateOptions{FieldManager: FieldManager}, subresource...)
	})
}

// Apply applies an object server-side, and takes its fields from other managers.
// With metav1.DryRunAll, the server only checks it.
func (c *Client) Apply(ctx context.Context, object *Object, dryRun ...string) (*Object, error) {
	return request(ctx, c, KeyOf(object), func(ctx context.Context, r dynamic.ResourceInterface) (*Object, error) {
		data, err := document.JSONForYAML(object.Object)
		if err != nil {
			return nil, err
		}
		return r.Patch(ctx, object.GetName(), types.ApplyPatchType, data, metav1.PatchOptions{FieldManager: FieldManager, Force: new(true), DryRun: dryRun})
	})
}

// Patch sends a JSON merge patch.
func (c *Client) Patch(ctx context.Context, key Key, patch *Object, options metav1.PatchOptions) (*Object, error) {
	options.FieldManager = FieldManager
	return request(ctx, c, key, func(ctx context.Context, r dynamic.ResourceInterface) (*Object, error) {
		data, err := json.Marshal(patch.Object)
		if err != nil {
			return nil, err
		}
		return r.Patch(ctx, key.Name, types.MergePatchType, data, options)
	})
}

// Delete begins an object's deletion. That there is none is no error.
func (c *Client) Delete(ctx context.Context, key Key, options metav1.DeleteOptions) error {
	// A Job would otherwise leave its pods behind.
	options.PropagationPolicy = cmp.Or(options.PropagationPolicy, new(metav1.DeletePropagationBackground))
	_, err := request(ctx, c, key, func(ctx context.Context, r dynamic.ResourceInterface) (struct{}, error) {
		return struct{}{}, r.Delete(ctx, key.Name, options)
	})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// As converts an object to its Go type. Nil stays nil.
func As[T any](object *Object) (*T, error) {
	if object == nil {
		return nil, nil
	}
	typed := new(T)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, typed); err != nil {
		return nil, &Error{KeyOf(object), err}
	}
	return typed, nil
}

// Get returns an object as its Go type, or nil if there is none.
func Get[T any](ctx context.Context, c *Client, key Key) (*T, error) {
	object, err := c.Get(ctx, key)
	if err != nil {
		return nil, err
	}
	return As[T](object)
}

// List returns the objects of a kind that match a label selector, as their Go type.
func List[T any](ctx context.Context, c *Client, key Key, selector string) ([]*T, error) {
	objects, err := c.List(ctx, key, selector)
	if err != nil {
		return nil, err
	}
	typed := make([]*T, len(objects))
	for i := range objects {
		if typed[i], err = As[T](&objects[i]); err != nil {
			return nil, err
		}
	}
	return typed, nil
}
