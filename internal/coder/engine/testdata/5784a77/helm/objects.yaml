# In the management cluster
apiVersion: v1
kind: Namespace
metadata:
  annotations:
    com.coder.user.username: owner
    com.coder.workspace.name: renamed
    provisionerd/coder-url: https://coder.example.com
    provisionerd/ingress-annotations: ""
    provisionerd/ingress-class: ""
    provisionerd/ingress-suffix: ""
  labels:
    app.kubernetes.io/managed-by: provisionerd
    app.kubernetes.io/part-of: coder
    com.coder.resource: "true"
    com.coder.user.username: owner
    com.coder.workspace.id: 7c8b9f58-3134-4399-b951-9e832293ec9d
    com.coder.workspace.name: renamed
    pod-security.kubernetes.io/enforce: baseline
    provisionerd/external-ips: deny
    provisionerd/ingresses: confined
    provisionerd/services: internal
  name: coder-7c8b9f58-3134-4399-b951-9e832293ec9d
spec: {}
---
# In the management cluster
apiVersion: v1
kind: LimitRange
metadata:
  labels:
    app.kubernetes.io/managed-by: provisionerd
    com.coder.workspace.id: 7c8b9f58-3134-4399-b951-9e832293ec9d
  name: workspace
  namespace: coder-7c8b9f58-3134-4399-b951-9e832293ec9d
spec:
  limits:
  - default:
      memory: 1Gi
    defaultRequest:
      cpu: 50m
      memory: 64Mi
    type: Container
---
# In the management cluster
apiVersion: v1
kind: ResourceQuota
metadata:
  labels:
    app.kubernetes.io/managed-by: provisionerd
    com.coder.workspace.id: 7c8b9f58-3134-4399-b951-9e832293ec9d
  name: workspace
  namespace: coder-7c8b9f58-3134-4399-b951-9e832293ec9d
spec:
  hard:
    limits.memory: 25770Mi
    pods: "53"
    requests.cpu: 4270m
    requests.memory: 8576Mi
    requests.storage: 58Gi
    services.loadbalancers: "0"
    services.nodeports: "0"
---
# In the management cluster
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  labels:
    app.kubernetes.io/managed-by: provisionerd
    com.coder.workspace.id: 7c8b9f58-3134-4399-b951-9e832293ec9d
  name: workspace
  namespace: coder-7c8b9f58-3134-4399-b951-9e832293ec9d
spec:
  egress:
  - to:
    - podSelector: {}
    - ipBlock:
        cidr: 0.0.0.0/0
        except:
        - 10.0.0.0/8
        - 100.64.0.0/10
        - 127.0.0.0/8
        - 168.63.129.16/32
        - 169.254.0.0/16
        - 172.16.0.0/12
        - 192.168.0.0/16
    - ipBlock:
        cidr: ::/0
        except:
        - fc00::/7
        - fe80::/10
  - ports:
    - port: 53
      protocol: UDP
    - port: 53
      protocol: TCP
    to:
    - namespaceSelector:
        matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: In
          values:
          - kube-system
    - ipBlock:
        cidr: 10.0.0.0/8
    - ipBlock:
        cidr: 100.64.0.0/10
    - ipBlock:
        cidr: 127.0.0.0/8
    - ipBlock:
        cidr: 168.63.129.16/32
    - ipBlock:
        cidr: 169.254.0.0/16
    - ipBlock:
        cidr: 172.16.0.0/12
    - ipBlock:
        cidr: 192.168.0.0/16
    - ipBlock:
        cidr: fc00::/7
    - ipBlock:
        cidr: fe80::/10
  ingress:
  - from:
    - podSelector: {}
  podSelector: {}
  policyTypes:
  - Ingress
  - Egress
---
# In the management cluster
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  labels:
    app.kubernetes.io/managed-by: provisionerd
    com.coder.workspace.id: 7c8b9f58-3134-4399-b951-9e832293ec9d
  name: control-plane
  namespace: coder-7c8b9f58-3134-4399-b951-9e832293ec9d
spec:
  egress:
  - ports:
    - port: 443
      protocol: TCP
    - port: 6443
      protocol: TCP
    - port: 8443
      protocol: TCP
    to:
    - ipBlock:
        cidr: 0.0.0.0/0
        except:
        - 168.63.129.16/32
        - 169.254.0.0/16
    - ipBlock:
        cidr: ::/0
        except:
        - fe80::/10
  ingress:
  - from:
    - namespaceSelector:
        matchExpressions:
        - key: com.coder.workspace.id
          operator: DoesNotExist
    ports:
    - port: 8443
      protocol: TCP
  podSelector:
    matchLabels:
      app: vcluster
      release: workspace
  policyTypes:
  - Ingress
  - Egress
---
# In the management cluster
apiVersion: v1
kind: Secret
metadata:
  labels:
    app.kubernetes.io/managed-by: provisionerd
    com.coder.workspace.id: 7c8b9f58-3134-4399-b951-9e832293ec9d
  name: storage
  namespace: coder-7c8b9f58-3134-4399-b951-9e832293ec9d
stringData:
  objects.yaml: (objects for the workspace's cluster, shown below)
type: addons.cluster.x-k8s.io/resource-set
---
# In the management cluster
apiVersion: v1
kind: Secret
metadata:
  labels:
    app.kubernetes.io/managed-by: provisionerd
    com.coder.workspace.id: 7c8b9f58-3134-4399-b951-9e832293ec9d
  name: storage-home
  namespace: coder-7c8b9f58-3134-4399-b951-9e832293ec9d
stringData:
  objects.yaml: (objects for the workspace's cluster, shown below)
type: addons.cluster.x-k8s.io/resource-set
---
# In the management cluster
apiVersion: v1
kind: Secret
metadata:
  labels:
    app.kubernetes.io/managed-by: provisionerd
    com.coder.workspace.id: 7c8b9f58-3134-4399-b951-9e832293ec9d
  name: storage-data.apps
  namespace: coder-7c8b9f58-3134-4399-b951-9e832293ec9d
stringData:
  objects.yaml: (objects for the workspace's cluster, shown below)
type: addons.cluster.x-k8s.io/resource-set
---
# In the management cluster
apiVersion: v1
kind: Secret
metadata:
  labels:
    app.kubernetes.io/managed-by: provisionerd
    com.coder.workspace.id: 7c8b9f58-3134-4399-b951-9e832293ec9d
  name: agent
  namespace: coder-7c8b9f58-3134-4399-b951-9e832293ec9d
stringData:
  objects.yaml: (objects for the workspace's cluster, shown below)
type: addons.cluster.x-k8s.io/resource-set
---
# In the management cluster
apiVersion: addons.cluster.x-k8s.io/v1beta2
kind: ClusterResourceSet
metadata:
  labels:
    app.kubernetes.io/managed-by: provisionerd
    com.coder.workspace.id: 7c8b9f58-3134-4399-b951-9e832293ec9d
  name: storage
  namespace: coder-7c8b9f58-3134-4399-b951-9e832293ec9d
spec:
  clusterSelector:
    matchLabels:
      com.coder.workspace.id: 7c8b9f58-3134-4399-b951-9e832293ec9d
  resources:
  - kind: Secret
    name: storage
  - kind: Secret
    name: storage-home
  - kind: Secret
    name: storage-data.apps
  strategy: ApplyOnce
---
# In the management cluster
apiVersion: addons.cluster.x-k8s.io/v1beta2
kind: ClusterResourceSet
metadata:
  labels:
    app.kubernetes.io/managed-by: provisionerd
    com.coder.workspace.id: 7c8b9f58-3134-4399-b951-9e832293ec9d
  name: agent
  namespace: coder-7c8b9f58-3134-4399-b951-9e832293ec9d
spec:
  clusterSelector:
    matchLabels:
      com.coder.workspace.id: 7c8b9f58-3134-4399-b951-9e832293ec9d
  resources:
  - kind: Secret
    name: agent
  strategy: Reconcile
---
# In the management cluster
apiVersion: v1
kind: Secret
metadata:
  labels:
    app.kubernetes.io/managed-by: provisionerd
    cluster.x-k8s.io/cluster-name: workspace
    com.coder.workspace.id: 7c8b9f58-3134-4399-b951-9e832293ec9d
  name: workspace-kubeconfig
  namespace: coder-7c8b9f58-3134-4399-b951-9e832293ec9d
type: cluster.x-k8s.io/secret
---
# In the management cluster
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: VCluster
metadata:
  annotations:
    vcluster.loft.sh/skip-infrastructure-cluster-patch: "true"
  labels:
    app.kubernetes.io/managed-by: provisionerd
    com.coder.workspace.id: 7c8b9f58-3134-4399-b951-9e832293ec9d
  name: workspace
  namespace: coder-7c8b9f58-3134-4399-b951-9e832293ec9d
spec:
  controlPlaneEndpoint:
    host: workspace.coder-7c8b9f58-3134-4399-b951-9e832293ec9d
    port: 443
  helmRelease:
    chart:
      name: vcluster
      repo: https://charts.loft.sh
      version: 0.36.1
    values: |
      controlPlane:
        distro:
          k8s:
            apiServer:
              extraArgs:
              - --feature-gates=MutatingAdmissionPolicy=true
              - --runtime-config=admissionregistration.k8s.io/v1beta1=true
              - --disable-admission-plugins=PersistentVolumeClaimResize
            controllerManager:
              extraArgs:
              - --leader-elect=false
              - --kube-api-burst=400
            enabled: true
            image:
              tag: v1.34.3
            resources:
              limits:
                cpu: "2"
        statefulSet:
          image:
            repository: loft-sh/vcluster-oss
          persistence:
            volumeClaim:
              enabled: true
          probes:
            readinessProbe:
              failureThreshold: 120
              periodSeconds: 1
            startupProbe:
              failureThreshold: 1800
              periodSeconds: 1
      policies:
        podSecurityStandard: baseline
      telemetry:
        enabled: false
---
# In the management cluster
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  labels:
    app.kubernetes.io/managed-by: provisionerd
    com.coder.workspace.id: 7c8b9f58-3134-4399-b951-9e832293ec9d
  name: workspace
  namespace: coder-7c8b9f58-3134-4399-b951-9e832293ec9d
spec:
  controlPlaneEndpoint:
    host: workspace.coder-7c8b9f58-3134-4399-b951-9e832293ec9d
    port: 443
  controlPlaneRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: VCluster
    name: workspace
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: VCluster
    name: workspace
---
# In the workspace's cluster
apiVersion: v1
kind: Namespace
metadata:
  labels:
    app.kubernetes.io/managed-by: provisionerd
    com.coder.workspace.id: 7c8b9f58-3134-4399-b951-9e832293ec9d
  name: coder
spec: {}
---
# In the workspace's cluster
apiVersion: v1
kind: Namespace
metadata:
  labels:
    app.kubernetes.io/managed-by: provisionerd
    com.coder.workspace.id: 7c8b9f58-3134-4399-b951-9e832293ec9d
  name: default
spec: {}
---
# In the workspace's cluster
apiVersion: v1
kind: Namespace
metadata:
  labels:
    app.kubernetes.io/managed-by: provisionerd
    com.coder.workspace.id: 7c8b9f58-3134-4399-b951-9e832293ec9d
  name: apps
spec: {}
---
# In the workspace's cluster
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  labels:
    app.kubernetes.io/managed-by: provisionerd
    com.coder.workspace.id: 7c8b9f58-3134-4399-b951-9e832293ec9d
    provisionerd/volume: home
  name: home
  namespace: coder
spec:
  accessModes:
  - ReadWriteOnce
  resources:
    requests:
      storage: 1Gi
---
# In the workspace's cluster
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  annotations:
    provisionerd/storage-class: ""
  labels:
    app.kubernetes.io/managed-by: provisionerd
    com.coder.workspace.id: 7c8b9f58-3134-4399-b951-9e832293ec9d
    provisionerd/volume: data
  name: data
  namespace: apps
spec:
  accessModes:
  - ReadWriteOnce
  resources:
    requests:
      storage: 2Gi
---
# In the workspace's cluster
apiVersion: v1
kind: ConfigMap
metadata:
  labels:
    com.coder.workspace.id: 7c8b9f58-3134-4399-b951-9e832293ec9d
  name: settings
  namespace: default
---
# In the workspace's cluster
apiVersion: v1
immutable: false
kind: ConfigMap
metadata:
  labels:
    com.coder.workspace.id: 7c8b9f58-3134-4399-b951-9e832293ec9d
  name: transient
  namespace: default
---
# In the workspace's cluster
apiVersion: v1
kind: Secret
metadata:
  annotations:
    provisionerd/build: 33333333-3333-3333-3333-333333333333
  labels:
    app.kubernetes.io/managed-by: provisionerd
    com.coder.workspace.id: 7c8b9f58-3134-4399-b951-9e832293ec9d
    provisionerd/pod: dev
  name: dev-env-6ad0809aa2
  namespace: coder
stringData:
  CODER_AGENT_TOKEN: 4e08255c-8316-475a-bbab-78a472d154fa
  KEPT_FIRST_NAME: dev
  KEPT_ID: f1119c7837df9680
  KEPT_PASSWORD: CEA3DotDIYZw2dqh0Mlv
  KEPT_STRING: JKwaSmSa
  KEPT_UUID: 60d1ccf5-7d76-46c6-aa13-c923b43c5b27
type: Opaque
---
# In the workspace's cluster
apiVersion: v1
kind: ServiceAccount
metadata:
  annotations:
    provisionerd/build: 33333333-3333-3333-3333-333333333333
  labels:
    app.kubernetes.io/managed-by: provisionerd
    com.coder.workspace.id: 7c8b9f58-3134-4399-b951-9e832293ec9d
    provisionerd/pod: dev
  name: dev
  namespace: coder
---
# In the workspace's cluster
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  annotations:
    provisionerd/build: 33333333-3333-3333-3333-333333333333
  labels:
    app.kubernetes.io/managed-by: provisionerd
    com.coder.workspace.id: 7c8b9f58-3134-4399-b951-9e832293ec9d
    provisionerd/pod: dev
  name: coder-pod-dev
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: cluster-admin
subjects:
- kind: ServiceAccount
  name: dev
  namespace: coder
---
# In the workspace's cluster
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    provisionerd/build: 33333333-3333-3333-3333-333333333333
  labels:
    app.kubernetes.io/managed-by: provisionerd
    com.coder.workspace.id: 7c8b9f58-3134-4399-b951-9e832293ec9d
    provisionerd/pod: dev
  name: dev
  namespace: coder
spec:
  replicas: 1
  revisionHistoryLimit: 0
  selector:
    matchLabels:
      provisionerd/pod: dev
  strategy:
    type: Recreate
  template:
    metadata:
      annotations:
        kubectl.kubernetes.io/default-container: dev
        provisionerd/revision: 0e759cc575
      labels:
        app.kubernetes.io/managed-by: provisionerd
        com.coder.workspace.id: 7c8b9f58-3134-4399-b951-9e832293ec9d
        provisionerd/pod: dev
    spec:
      containers:
      - command:
        - sh
        - -c
        - "trap 'trap - EXIT; exit 143' TERM\nfor tool in curl wget busybox; do\n
          \ if command -v \"$$tool\" >/dev/null 2>&1; then eval \"$$tool() { coder_download
          $$tool \\\"\\$$@\\\" & wait \\$$!; }\"; fi\ndone\nretries=20\ncoder_download()
          {\n  if [ \"$$retries\" -gt 0 ]; then export RES_OPTIONS=\"timeout:1 $${RES_OPTIONS:-}\";
          fi\n  command \"$$@\"\n}\nsleep() {\n  if [ \"$$*\" = 30 ] && [ \"$$retries\"
          -gt 0 ]; then retries=$$((retries - 1)); set -- 1; fi\n  command sleep \"$$@\"
          & wait $$!\n}\n#!/usr/bin/env sh\nset -eux\n# Sleep for a good long while
          before exiting.\n# This is to allow folks to exec into a failed workspace
          and poke around to\n# troubleshoot.\nwaitonexit() {\n\techo \"=== Agent
          script exited with non-zero code ($$?). Sleeping 24h to preserve logs...\"\n\tsleep
          86400\n}\ntrap waitonexit EXIT\nBINARY_DIR=\"$${BINARY_DIR:-$$(mktemp -d
          -t coder.XXXXXX)}\"\nBINARY_NAME=coder\nBINARY_URL=https://coder.example.com/bin/coder-linux-amd64\ncd
          \"$$BINARY_DIR\"\n# Attempt to download the coder agent.\n# This could fail
          for a number of reasons, many of which are likely transient.\n# So just
          keep trying!\nwhile :; do\n\t# Try a number of different download tools,
          as we don not know what we\n\t# will have available.\n\tstatus=\"\"\n\tif
          command -v curl >/dev/null 2>&1; then\n\t\tcurl -fsSL --compressed \"$${BINARY_URL}\"
          -o \"$${BINARY_NAME}\" && break\n\t\tstatus=$$?\n\telif command -v wget
          >/dev/null 2>&1; then\n\t\twget -q \"$${BINARY_URL}\" -O \"$${BINARY_NAME}\"
          && break\n\t\tstatus=$$?\n\telif command -v busybox >/dev/null 2>&1; then\n\t\tbusybox
          wget -q \"$${BINARY_URL}\" -O \"$${BINARY_NAME}\" && break\n\t\tstatus=$$?\n\telse\n\t\techo
          \"error: no download tool found, please install curl, wget or busybox wget\"\n\t\texit
          127\n\tfi\n\techo \"error: failed to download coder agent\"\n\techo \"       command
          returned: $${status}\"\n\techo \"Trying again in 30 seconds...\"\n\tsleep
          30\ndone\n\nif ! chmod +x $$BINARY_NAME; then\n\techo \"Failed to make $$BINARY_NAME
          executable\"\n\texit 1\nfi\n\nhaslibcap2() {\n\tcommand -v setcap /dev/null
          2>&1\n\tcommand -v capsh /dev/null 2>&1\n}\nprintnetadminmissing() {\n\techo
          \"The root user does not have CAP_NET_ADMIN permission. \" + \\\n\t\t\"If
          running in Docker, add the capability to the container for \" + \\\n\t\t\"improved
          network performance.\"\n\techo \"This has security implications. See https://man7.org/linux/man-pages/man7/capabilities.7.html\"\n}\n\n#
          Attempt to add CAP_NET_ADMIN to the agent binary. This allows us to increase\n#
          network buffers which improves network transfer speeds.\nif [ -n \"$${USE_CAP_NET_ADMIN:-}\"
          ]; then\n\t# If running as root, we do not need to do anything.\n\tif [
          \"$$(id -u)\" -eq 0 ]; then\n\t\techo \"Running as root, skipping setcap\"\n\t\t#
          Warn the user if root does not have CAP_NET_ADMIN.\n\t\tif ! capsh --has-p=CAP_NET_ADMIN;
          then\n\t\t\tprintnetadminmissing\n\t\tfi\n\n\t# If not running as root,
          make sure we have sudo perms and the \"setcap\" +\n\t# \"capsh\" binaries
          exist.\n\telif sudo -nl && haslibcap2; then\n\t\t# Make sure the root user
          has CAP_NET_ADMIN.\n\t\tif sudo -n capsh --has-p=CAP_NET_ADMIN; then\n\t\t\tsudo
          -n setcap CAP_NET_ADMIN=+ep ./$$BINARY_NAME || true\n\t\telse\n\t\t\tprintnetadminmissing\n\t\tfi\n\n\t#
          If we are not running as root, cant sudo, and \"setcap\" does not exist,
          we\n\t# cannot do anything.\n\telse\n\t\techo \"Unable to setcap agent binary.
          To enable improved network performance, \" + \\\n\t\t\t\"give the agent
          passwordless sudo permissions and the \\\"setcap\\\" + \\\"capsh\\\" binaries.\"\n\t\techo
          \"This has security implications. See https://man7.org/linux/man-pages/man7/capabilities.7.html\"\n\tfi\nfi\n\nexport
          CODER_AGENT_AUTH=\"token\"\nexport CODER_AGENT_URL=\"https://coder.example.com/\"\n\noutput=$$(./$${BINARY_NAME}
          --version | head -n1)\nif ! echo \"$${output}\" | grep -q Coder; then\n\techo
          >&2 \"ERROR: Downloaded agent binary returned unexpected version output\"\n\techo
          >&2 \"$${BINARY_NAME} --version output: \\\"$${output}\\\"\"\n\texit 2\nfi\n\nexec
          ./$${BINARY_NAME} agent\n"
        env:
        - name: CODER_AGENT_TOKEN
          valueFrom:
            secretKeyRef:
              key: CODER_AGENT_TOKEN
              name: dev-env-6ad0809aa2
        - name: KEPT_FIRST_NAME
          valueFrom:
            secretKeyRef:
              key: KEPT_FIRST_NAME
              name: dev-env-6ad0809aa2
        - name: KEPT_ID
          valueFrom:
            secretKeyRef:
              key: KEPT_ID
              name: dev-env-6ad0809aa2
        - name: KEPT_PASSWORD
          valueFrom:
            secretKeyRef:
              key: KEPT_PASSWORD
              name: dev-env-6ad0809aa2
        - name: KEPT_STRING
          valueFrom:
            secretKeyRef:
              key: KEPT_STRING
              name: dev-env-6ad0809aa2
        - name: KEPT_UUID
          valueFrom:
            secretKeyRef:
              key: KEPT_UUID
              name: dev-env-6ad0809aa2
        image: codercom/enterprise-base:ubuntu
        name: dev
        resources: {}
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /home/coder
          name: home
      hostname: dev
      securityContext:
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
      serviceAccountName: dev
      terminationGracePeriodSeconds: 300
      volumes:
      - name: home
        persistentVolumeClaim:
          claimName: home
---
# Helm release apps/app, of the chart chart, is not listed.
---
# Helm release default/scratch, of the chart chart, is not listed.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/managed-by: provisionerd
    com.coder.workspace.id: 7c8b9f58-3134-4399-b951-9e832293ec9d
    provisionerd/kubeconfig: "true"
  name: coder-kubeconfig-33333333-3333-3333-3333-333333333333
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: provisionerd
    com.coder.workspace.id: 7c8b9f58-3134-4399-b951-9e832293ec9d
    provisionerd/kubeconfig: "true"
  name: coder-kubeconfig
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: cluster-admin
subjects:
- kind: ServiceAccount
  name: coder-kubeconfig-33333333-3333-3333-3333-333333333333
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/managed-by: provisionerd
    com.coder.workspace.id: 7c8b9f58-3134-4399-b951-9e832293ec9d
  name: provisionerd-c498208b08
  namespace: coder-7c8b9f58-3134-4399-b951-9e832293ec9d
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: provisionerd-workspace
subjects:
- kind: ServiceAccount
  name: provisionerd
  namespace: coder
