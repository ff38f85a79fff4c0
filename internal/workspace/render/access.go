package render

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"

	"github.com/coder-vcluster/provisionerd/internal/document"
	"github.com/coder-vcluster/provisionerd/internal/kube"
	"github.com/coder-vcluster/provisionerd/internal/workspace/spec"
)

// The identity behind the published kubeconfig.
const (
	AccessBinding = "coder-kubeconfig"
	LabelAccess   = "provisionerd/kubeconfig"
)

// Access returns this build's service account for the published kubeconfig,
// and the binding that makes it, and no earlier one, an administrator.
func (r Renderer) Access() (account, binding *unstructured.Unstructured) {
	meta := r.meta(r.Build.AccessNamespace(), AccessBinding+"-"+r.Build.ID)
	meta.Labels[LabelAccess] = "true"
	account = kube.FromTyped("v1", "ServiceAccount", &corev1.ServiceAccount{ObjectMeta: meta})
	meta.Namespace, meta.Name = "", AccessBinding
	return account, r.adminBinding(meta, r.Build.AccessNamespace(), account.GetName())
}

// TemplateAccess returns the service account that applies the template's objects and releases where the
// owner has one namespace, and the binding that gives it the owner's role.
func (r Renderer) TemplateAccess() (account, binding *unstructured.Unstructured) {
	meta := r.meta(r.Build.InnerNamespace(), spec.TemplateAccount)
	return kube.FromTyped("v1", "ServiceAccount", &corev1.ServiceAccount{ObjectMeta: meta}), r.adminBinding(meta, meta.Namespace, meta.Name)
}

// adminBinding makes an account the administrator of all that is the workspace's own.
func (r Renderer) adminBinding(meta metav1.ObjectMeta, namespace, account string) *unstructured.Unstructured {
	kind, role := "ClusterRoleBinding", "cluster-admin"
	if r.Build.Kind.Is().Confined {
		kind, role, meta.Namespace = "RoleBinding", "admin", namespace
	}
	// Both kinds have the same fields.
	return kube.FromTyped(rbacv1.SchemeGroupVersion.String(), kind, &rbacv1.RoleBinding{
		ObjectMeta: meta,
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: account}},
	})
}

// Kubeconfig returns the kubeconfig to publish.
func (r Renderer) Kubeconfig(server clientcmdv1.Cluster, token string) string {
	name := "coder-" + r.Build.Owner + "-" + r.Build.WorkspaceName
	context := clientcmdv1.Context{Cluster: name, AuthInfo: name}
	if r.Build.Kind.Is().Confined {
		context.Namespace = r.Build.InnerNamespace()
	}
	return string(document.Must(document.YAML(clientcmdv1.Config{
		APIVersion: "v1", Kind: "Config", CurrentContext: name,
		Clusters:  []clientcmdv1.NamedCluster{{Name: name, Cluster: server}},
		AuthInfos: []clientcmdv1.NamedAuthInfo{{Name: name, AuthInfo: clientcmdv1.AuthInfo{Token: token}}},
		Contexts:  []clientcmdv1.NamedContext{{Name: name, Context: context}},
	})))
}

// Grant returns the RoleBinding that gives a provisioner a ClusterRole in a
// workspace's host namespace. Each user and role has its own, since a binding's
// role cannot change and several provisioners may serve one workspace.
func Grant(layout spec.Layout, role, user string) *unstructured.Unstructured {
	subject := rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: user}
	if account, ok := strings.CutPrefix(user, "system:serviceaccount:"); ok {
		subject = rbacv1.Subject{Kind: rbacv1.ServiceAccountKind}
		subject.Namespace, subject.Name, _ = strings.Cut(account, ":")
	}
	return kube.FromTyped(rbacv1.SchemeGroupVersion.String(), "RoleBinding", &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: layout.OwnNamespace(), Name: spec.ManagedBy + "-" + spec.Digest([]string{role, user}), Labels: spec.Labels(layout.LabelID()),
		},
		RoleRef:  rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role},
		Subjects: []rbacv1.Subject{subject},
	})
}
