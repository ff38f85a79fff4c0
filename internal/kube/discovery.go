package kube

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	path := []string{"/apis", kind.Group, kind.Version}
	if kind.Group == "" {
		path = []string{"/api", kind.Version}
	}
	var list metav1.APIResourceList
	err := retry(ctx, func(ctx context.Context) error {
		result := c.rest.Get().AbsPath(path...).Do(ctx)
		if err := result.Error(); err != nil {
			return err
		}
		data, _ := result.Raw()
		return json.Unmarshal(data, &list)
	})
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
