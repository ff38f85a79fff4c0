package kube

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// ErrNotServed says that the server does not know a kind in that version.
var ErrNotServed = errors.New("the API server does not serve this kind")

// discoveryLifetime bounds how long a removed API version goes unnoticed.
const discoveryLifetime = time.Minute

// discovery remembers the kinds that a server has. It asks about one API
// version at a time, where client-go's mapper downloads them all and takes no
// context.
type discovery struct {
	mu    sync.Mutex
	kinds map[schema.GroupVersionKind]discovered
}

type discovered struct {
	resource metav1.APIResource
	at       time.Time
}

func (d *discovery) lookup(kind schema.GroupVersionKind) (metav1.APIResource, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	found, ok := d.kinds[kind]
	return found.resource, ok && time.Since(found.at) < discoveryLifetime
}

func (d *discovery) learn(version schema.GroupVersion, resources []metav1.APIResource) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.kinds == nil {
		d.kinds = map[schema.GroupVersionKind]discovered{}
	}
	for _, resource := range resources {
		if !strings.Contains(resource.Name, "/") {
			d.kinds[version.WithKind(resource.Kind)] = discovered{resource, time.Now()}
		}
	}
}

// Discover returns the resource that serves a kind, or [ErrNotServed].
func (c *Client) Discover(ctx context.Context, kind schema.GroupVersionKind) (metav1.APIResource, error) {
	if resource, ok := c.served.lookup(kind); ok {
		return resource, nil
	}
	var list metav1.APIResourceList
	err := c.getJSON(ctx, pathOf(kind.GroupVersion()), &list)
	if err == nil || apierrors.IsNotFound(err) {
		c.served.learn(kind.GroupVersion(), list.APIResources)
		if resource, ok := c.served.lookup(kind); ok {
			return resource, nil
		}
		err = ErrNotServed
	}
	return metav1.APIResource{}, &Error{Key{GroupVersionKind: kind}, err}
}

// FirstServed returns the first of these versions in which the server has a kind.
func (c *Client) FirstServed(ctx context.Context, kind schema.GroupKind, versions ...string) (string, error) {
	var err error
	for _, version := range versions {
		if _, err = c.Discover(ctx, kind.WithVersion(version)); !errors.Is(err, ErrNotServed) {
			return version, err
		}
	}
	return "", err
}

func pathOf(version schema.GroupVersion) string {
	if version.Group == "" {
		return "/api/" + version.Version
	}
	return "/apis/" + version.String()
}

func (c *Client) getJSON(ctx context.Context, path string, into runtime.Object) error {
	return retry(ctx, func(ctx context.Context) error {
		result := c.rest.Get().AbsPath(path).Do(ctx)
		if err := result.Error(); err != nil {
			return err
		}
		data, _ := result.Raw()
		return json.Unmarshal(data, into)
	})
}

// StoredKinds returns every kind whose objects can be listed and created, each in the version that the
// server prefers. unserved names the API versions whose own server does not answer.
func (c *Client) StoredKinds(ctx context.Context, namespacedOnly bool) (kinds []Kind, unserved []string, _ error) {
	var groups metav1.APIGroupList
	if err := c.getJSON(ctx, "/apis", &groups); err != nil {
		return nil, nil, err
	}
	versions := []schema.GroupVersion{{Version: "v1"}}
	for _, group := range groups.Groups {
		// The preferred version comes first.
		for _, version := range group.Versions {
			versions = append(versions, schema.GroupVersion{Group: group.Name, Version: version.Version})
		}
	}
	lists, err := InParallel(WithoutServerRetries(ctx), versions, func(ctx context.Context, version schema.GroupVersion) (*metav1.APIResourceList, error) {
		list := &metav1.APIResourceList{}
		err := c.getJSON(ctx, pathOf(version), list)
		if apierrors.IsServiceUnavailable(err) {
			return nil, nil
		}
		return list, err
	})
	if err != nil {
		return nil, nil, err
	}
	seen := map[schema.GroupKind]bool{}
	for i, version := range versions {
		if lists[i] == nil {
			unserved = append(unserved, version.String())
			continue
		}
		c.served.learn(version, lists[i].APIResources)
		for _, resource := range lists[i].APIResources {
			kind := version.WithKind(resource.Kind).GroupKind()
			if !seen[kind] && slices.Contains(resource.Verbs, "list") && slices.Contains(resource.Verbs, "create") && (resource.Namespaced || !namespacedOnly) {
				seen[kind], kinds = true, append(kinds, KindOf(version.String(), resource.Kind))
			}
		}
	}
	return kinds, unserved, nil
}
