#!/bin/sh
# Builds a folder's Dockerfile in a pod, and pushes the image to the workspace's registry.
set -eu
name=${1-} folder=${2-.}
case $name in
  "" | -* | *[!A-Za-z0-9._/:-]*) echo "Usage: kubectl build NAME[:TAG] [FOLDER]" >&2; exit 2 ;;
esac
[ -f "$folder/Dockerfile" ] || { echo "There is no $folder/Dockerfile." >&2; exit 2; }

# kaniko unpacks the base image over its own container. So it is root there, with the capabilities to
# give files their owners, and it needs no privileged pod, no mount and no user namespace.
tar -C "$folder" -czf - . | kubectl run "build-$(date +%s)-$$" --namespace coder --image "$BUILDER_IMAGE" \
  --stdin --rm --quiet --restart Never --pod-running-timeout 5m --overrides '{"spec": {
    "automountServiceAccountToken": false,
    "securityContext": {"seccompProfile": {"type": "RuntimeDefault"}},
    "containers": [{
      "name": "build", "image": "'"$BUILDER_IMAGE"'", "stdin": true, "stdinOnce": true,
      "args": ["--context=tar://stdin", "--destination=registry.coder.svc:5000/'"$name"'", "--insecure-registry=registry.coder.svc:5000"],
      "resources": {"requests": {"cpu": "250m", "memory": "512Mi"}, "limits": {"memory": "4Gi"}},
      "securityContext": {"allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"], "add": ["CHOWN", "DAC_OVERRIDE", "FOWNER", "SETGID", "SETUID", "SETFCAP"]}},
      "volumeMounts": [{"name": "login", "mountPath": "/kaniko/.docker"}]
    }],
    "volumes": [{"name": "login", "secret": {"secretName": "registry", "items": [{"key": "config.json", "path": "config.json"}]}}]
  }}'
echo "$REGISTRY/$name"
