# Values for Coder's own chart that put provisionerd in front of its Terraform.
# The rights and the settings come from this project's chart, installed in the
# same namespace with ../examples/sidecar-rights.yaml. See docs/installation.md.
#
# Helm replaces lists: if your values have one of these already, add to it there.
coder:
  initContainers:
    - name: provisionerd
      image: registry.example.com/provisionerd:dev
      args: [install-terraform, /shared]
      resources:
        requests: {cpu: 50m, memory: 64Mi}
        limits: {memory: 256Mi}
      securityContext:
        runAsNonRoot: true
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
      volumeMounts:
        - {name: provisionerd-bin, mountPath: /shared}
  envFrom:
    - configMapRef: {name: provisionerd-env}
  volumes:
    - name: provisionerd-bin
      emptyDir: {}
    - name: provisionerd-settings
      configMap: {name: provisionerd}
  volumeMounts:
    # The first folder on the PATH of Coder's image. Its Terraform is in the second.
    - {name: provisionerd-bin, mountPath: /usr/local/sbin, readOnly: true}
    - {name: provisionerd-settings, mountPath: /etc/provisionerd, readOnly: true}

# Not in coder.env, which nearly every installation sets for itself.
extraTemplates:
  - |
    apiVersion: v1
    kind: ConfigMap
    metadata:
      name: provisionerd-env
      namespace: {{ .Release.Namespace }}
    data:
      PROVISIONERD_CONFIG: /etc/provisionerd/settings.yaml
