package kube

import (
	"context"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
)

// ListInPages returns all objects of a kind. A server whose cache of the kind cannot be filled answers
// [Client.List] with "too many requests" for ever. For a page it reads its storage, and so names the cause.
func (c *Client) ListInPages(ctx context.Context, key Key) (objects []Object, _ error) {
	for options := (metav1.ListOptions{Limit: pageSize}); ; {
		page, err := request(ctx, c, key, func(ctx context.Context, r dynamic.ResourceInterface) (*unstructured.UnstructuredList, error) {
			return r.List(ctx, options)
		})
		if err != nil {
			return nil, err
		}
		objects = append(objects, page.Items...)
		if options.Continue = page.GetContinue(); options.Continue == "" {
			return objects, nil
		}
	}
}

// IsConversionFailure says that a custom kind's conversion webhook has failed. Only the message tells.
func IsConversionFailure(err error) bool {
	return IsStatus(err) && strings.Contains(err.Error(), "conversion webhook for ")
}
