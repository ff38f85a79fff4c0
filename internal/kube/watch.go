package kube

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// Watcher keeps views of objects up to date, and tells when any has changed.
type Watcher struct {
	ctx     context.Context
	stop    context.CancelFunc
	changed chan struct{}
	running sync.WaitGroup

	mu sync.Mutex
	// pending holds, for each view that is not up to date, why not if that is known.
	pending map[*Key]error
}

// NewWatcher returns a watcher that works until it is stopped or ctx ends.
func NewWatcher(ctx context.Context) *Watcher {
	// The reflector would log what Status reports.
	ctx, stop := context.WithCancel(logr.NewContext(ctx, logr.Discard()))
	return &Watcher{ctx: ctx, stop: stop, changed: make(chan struct{}, 1), pending: map[*Key]error{}}
}

// Stop ends all watches.
func (w *Watcher) Stop() {
	w.stop()
	w.running.Wait()
}

// Changed receives after a view or the status has changed.
func (w *Watcher) Changed() <-chan struct{} { return w.changed }

// Status says whether all views are up to date, and else why one is not.
func (w *Watcher) Status() (current bool, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for key, cause := range w.pending {
		if cause != nil {
			return false, &Error{*key, cause}
		}
	}
	return len(w.pending) == 0 && w.ctx.Err() == nil, nil
}

func (w *Watcher) change(edit func()) {
	w.mu.Lock()
	edit()
	w.mu.Unlock()
	select {
	case w.changed <- struct{}{}:
	default:
	}
}

// View holds the objects that a watch has seen. They must not be changed.
type View[T any] struct {
	watcher *Watcher
	key     *Key
	objects map[string]*T
	stop    func()
}

// Stop ends the watch ahead of the watcher's others.
func (v *View[T]) Stop() { v.stop() }

// Watch follows the object that key names, or without a name the objects in its
// namespace that match a label selector.
func Watch[T any](w *Watcher, c *Client, key Key, selector string) *View[T] {
	ctx, stop := context.WithCancel(w.ctx)
	view := &View[T]{watcher: w, key: &key, objects: map[string]*T{}, stop: stop}
	w.change(func() { w.pending[view.key] = nil })
	w.running.Go(func() {
		defer w.change(func() { delete(w.pending, view.key) })
		for backoff := Backoff(); ; {
			if err := view.follow(ctx, c, selector); err != nil && ctx.Err() == nil && !apierrors.IsResourceExpired(err) {
				w.change(func() { w.pending[view.key] = err })
			}
			if Pause(ctx, backoff()) != nil {
				return
			}
		}
	})
	return view
}

func (v *View[T]) follow(ctx context.Context, c *Client, selector string) error {
	resource, err := c.resource(ctx, *v.key)
	if err != nil {
		return err
	}
	narrow := func(options metav1.ListOptions) metav1.ListOptions {
		options.LabelSelector = selector
		if v.key.Name != "" {
			options.FieldSelector = fields.OneTermEqualSelector("metadata.name", v.key.Name).String()
		}
		return options
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	source := listWatch{&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			// The reflector would accept a list from before the caller's own writes.
			options.ResourceVersion = listVersion(ctx)
			return resource.List(ctx, narrow(options))
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			events, err := resource.Watch(ctx, narrow(options))
			if err != nil {
				// The reflector would retry by itself, silently and up to a minute late.
				cancel(err)
			}
			return events, err
		},
	}}
	if err := cache.NewReflector(source, &Object{}, store[T]{v}, 0).ListAndWatchWithContext(ctx); err != nil {
		return err
	}
	return context.Cause(ctx)
}

// listWatch keeps to a plain list, which every API server and proxy can serve.
type listWatch struct{ *cache.ListWatch }

func (listWatch) IsWatchListSemanticsUnSupported() bool { return true }

// Get returns the object with a name, or nil.
func (v *View[T]) Get(name string) *T { return v.In(v.key.Namespace, name) }

// In is [View.Get] for a view of all namespaces.
func (v *View[T]) In(namespace, name string) *T {
	v.watcher.mu.Lock()
	defer v.watcher.mu.Unlock()
	return v.objects[v.index(namespace, name)]
}

func (v *View[T]) index(namespace, name string) string {
	if v.key.Namespace != "" {
		return name
	}
	return namespace + "/" + name
}

// All returns the objects in the order of their names.
func (v *View[T]) All() []*T {
	if v == nil {
		return nil
	}
	v.watcher.mu.Lock()
	defer v.watcher.mu.Unlock()
	var all []*T
	for _, name := range slices.Sorted(maps.Keys(v.objects)) {
		all = append(all, v.objects[name])
	}
	return all
}

// store is the side of a view that the reflector writes to.
type store[T any] struct{ *View[T] }

func (s store[T]) Add(item any) error { return s.Update(item) }

func (s store[T]) Update(item any) error {
	object := item.(*Object)
	typed, err := As[T](object)
	if err == nil {
		s.watcher.change(func() { s.objects[s.index(object.GetNamespace(), object.GetName())] = typed })
	}
	return err
}

func (s store[T]) Delete(item any) error {
	object := item.(*Object)
	s.watcher.change(func() { delete(s.objects, s.index(object.GetNamespace(), object.GetName())) })
	return nil
}

func (s store[T]) Replace(items []any, _ string) error {
	objects := make(map[string]*T, len(items))
	for _, item := range items {
		object := item.(*Object)
		typed, err := As[T](object)
		if err != nil {
			return err
		}
		objects[s.index(object.GetNamespace(), object.GetName())] = typed
	}
	s.watcher.change(func() {
		s.objects = objects
		delete(s.watcher.pending, s.key)
	})
	return nil
}

func (store[T]) Resync() error { return nil }
