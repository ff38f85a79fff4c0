# Values for Coder's chart that run provisionerd in Coder's own pod, with the
# rights of sidecar-rights.yaml. It is still an external provisioner to Coder.
coder:
  initContainers:
    - name: provisionerd
      # Makes it a sidecar. It has no probes, which would keep Coder from becoming ready.
      restartPolicy: Always
      image: registry.example.com/provisionerd:dev
      args: [start]
      env:
        # The Service, not localhost: a sidecar is stopped after its own pod's
        # Coder, and reports its last builds to another replica.
        - {name: CODER_URL, value: "http://coder.coder.svc"}
        - name: CODER_PROVISIONER_DAEMON_KEY
          valueFrom:
            secretKeyRef: {name: provisionerd, key: key}
        - {name: XDG_CACHE_HOME, value: /tmp/cache}
        - {name: PROVISIONERD_CONFIG, value: /etc/provisionerd/settings.yaml}
      securityContext:
        runAsNonRoot: true
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
      volumeMounts:
        - {name: provisionerd-settings, mountPath: /etc/provisionerd, readOnly: true}
        - {name: provisionerd-tmp, mountPath: /tmp}
  volumes:
    - name: provisionerd-settings
      configMap: {name: provisionerd}
    - name: provisionerd-tmp
      emptyDir: {}
