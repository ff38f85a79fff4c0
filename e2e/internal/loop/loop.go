// Package loop is the stand-ins' controller: one function that looks at
// everything again whenever anything has changed.
package loop

import (
	"context"
	"log/slog"
	"time"

	"k8s.io/client-go/tools/cache"
)

// Loop coalesces changes into passes.
type Loop struct{ wake chan struct{} }

// New returns a loop that watches nothing yet.
func New() *Loop { return &Loop{wake: make(chan struct{}, 1)} }

// Wake asks for another pass.
func (l *Loop) Wake() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// Run runs the informers, and calls pass after each change to them, and a second
// after a pass that failed. It returns when ctx ends.
func (l *Loop) Run(ctx context.Context, log *slog.Logger, pass func(context.Context) error, informers ...cache.SharedIndexInformer) {
	for _, informer := range informers {
		// This fails only on an informer that has stopped.
		_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc:    func(any) { l.Wake() },
			UpdateFunc: func(_, _ any) { l.Wake() },
			DeleteFunc: func(any) { l.Wake() },
		})
		go informer.RunWithContext(ctx)
	}
	for _, informer := range informers {
		if !cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
			return
		}
	}
	for ctx.Err() == nil {
		var retry <-chan time.Time
		if err := pass(ctx); err != nil {
			log.InfoContext(ctx, "will retry", "error", err)
			retry = time.After(time.Second)
		}
		select {
		case <-ctx.Done():
		case <-l.wake:
		case <-retry:
		}
	}
}

// List returns an informer's objects, which the caller must not change.
func List[T any](informer cache.SharedIndexInformer) []T {
	var list []T
	for _, item := range informer.GetStore().List() {
		list = append(list, item.(T))
	}
	return list
}

// Get returns one of an informer's objects, or nil.
func Get[T any](informer cache.SharedIndexInformer, namespace, name string) *T {
	item, _, _ := informer.GetStore().GetByKey(cache.NewObjectName(namespace, name).String())
	object, _ := item.(*T)
	return object
}
