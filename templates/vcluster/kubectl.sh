#!/bin/sh
# Gives the workspace the context "workspace" for its cluster, the command "kubectl quota", and a kubectl.
set -eu

# The context has a file of its own, so ~/.kube/config stays the owner's. It holds nothing of
# this one cluster, so it also works in a copy of the home. Writing it needs no kubectl, and so no internet.
export KUBECONFIG="$HOME/.kube/workspace"
account=/var/run/secrets/kubernetes.io/serviceaccount
write_context() {
  mkdir -p "$HOME/.kube"
  # With no namespace in the context, a client in a pod would take the pod's own.
  (umask 077 && cat >"$KUBECONFIG.new") <<END_OF_FILE
apiVersion: v1
kind: Config
current-context: workspace
clusters:
  - {name: workspace, cluster: {server: "https://kubernetes.default.svc", certificate-authority: $account/ca.crt}}
users:
  - {name: workspace, user: {tokenFile: $account/token}}
contexts:
  - {name: workspace, context: {cluster: workspace, user: workspace, namespace: default}}
END_OF_FILE
  mv "$KUBECONFIG.new" "$KUBECONFIG"
}
[ -s "$KUBECONFIG" ] || write_context

cat >"$CODER_SCRIPT_BIN_DIR/kubectl-quota" <<'END_OF_COMMAND'
${quota}
END_OF_COMMAND
chmod +x "$CODER_SCRIPT_BIN_DIR/kubectl-quota"

# Uses the image's kubectl, or else keeps one of the cluster's version on the home volume.
if ! command -v kubectl >/dev/null; then
  kept="$HOME/.cache/kubectl/${version}"
  if [ ! -x "$kept" ]; then
    echo "Downloading kubectl ${version}"
    mkdir -p "$HOME/.cache/kubectl"
    if ! curl -fsSL --retry 3 -o "$kept.part" "${downloads}/v${version}/bin/linux/${arch}/kubectl"; then
      echo "The image has no kubectl, and none could be downloaded. Use an image that has one, or set the template's variable kubectl_downloads to a mirror."
      exit 1
    fi
    chmod +x "$kept.part"
    mv "$kept.part" "$kept"
  fi
  ln -sf "$kept" "$CODER_SCRIPT_BIN_DIR/kubectl"
fi

# This mends a file that the owner has changed, and leaves the namespace as they have set it.
# A start that was killed while it wrote would have left its lock.
rm -f "$KUBECONFIG.lock"
if ! kubectl config view >/dev/null; then
  echo "Moving $KUBECONFIG to $KUBECONFIG.damaged, since kubectl cannot read it"
  mv "$KUBECONFIG" "$KUBECONFIG.damaged"
  write_context
fi
exec >/dev/null
kubectl config set-cluster workspace --server=https://kubernetes.default.svc --certificate-authority="$account/ca.crt"
kubectl config set users.workspace.tokenFile "$account/token"
kubectl config set-context workspace --cluster=workspace --user=workspace
namespace=$(kubectl config view --output 'jsonpath={.contexts[?(@.name=="workspace")].context.namespace}')
[ -n "$namespace" ] || kubectl config set-context workspace --namespace=default
kubectl config current-context >/dev/null 2>&1 || kubectl config use-context workspace
