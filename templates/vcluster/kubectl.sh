#!/bin/sh
# Gives the workspace a kubectl, the command "kubectl quota", and the context "workspace" for its cluster.
set -eu

# Uses the image's kubectl, or else keeps one of the cluster's version on the home volume.
if ! command -v kubectl >/dev/null; then
  kept="$HOME/.cache/kubectl/${version}"
  if [ ! -x "$kept" ]; then
    echo "Downloading kubectl ${version}"
    mkdir -p "$HOME/.cache/kubectl"
    curl -fsSL --retry 3 -o "$kept.part" "https://dl.k8s.io/release/v${version}/bin/linux/${arch}/kubectl"
    chmod +x "$kept.part"
    mv "$kept.part" "$kept"
  fi
  ln -sf "$kept" "$CODER_SCRIPT_BIN_DIR/kubectl"
fi

cat >"$CODER_SCRIPT_BIN_DIR/kubectl-quota" <<'END_OF_COMMAND'
${quota}
END_OF_COMMAND
chmod +x "$CODER_SCRIPT_BIN_DIR/kubectl-quota"

# The context has a file of its own, so ~/.kube/config stays the owner's. It holds nothing of
# this one cluster, so it also works in a copy of the home. The namespace is left as the owner has set it.
export KUBECONFIG="$HOME/.kube/workspace"
account=/var/run/secrets/kubernetes.io/serviceaccount
# A start that was killed while it wrote would have left its lock.
rm -f "$KUBECONFIG.lock"
if ! kubectl config view >/dev/null; then
  echo "Moving $KUBECONFIG to $KUBECONFIG.damaged, since kubectl cannot read it"
  mv "$KUBECONFIG" "$KUBECONFIG.damaged"
fi
exec >/dev/null
kubectl config set-cluster workspace --server=https://kubernetes.default.svc --certificate-authority="$account/ca.crt"
kubectl config set users.workspace.tokenFile "$account/token"
kubectl config set-context workspace --cluster=workspace --user=workspace
# With no namespace in the context, a client in a pod takes the pod's own.
namespace=$(kubectl config view --output 'jsonpath={.contexts[?(@.name=="workspace")].context.namespace}')
[ -n "$namespace" ] || kubectl config set-context workspace --namespace=default
kubectl config current-context >/dev/null 2>&1 || kubectl config use-context workspace
