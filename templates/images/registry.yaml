apiVersion: v1
kind: Secret
metadata: {name: registry}
stringData:
  htpasswd: ${jsonencode(htpasswd)}
  config.json: ${jsonencode(login)}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: registry}
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: registry}
  template:
    metadata:
      labels: {app: registry}
    spec:
      automountServiceAccountToken: false
      # The Service's own variables would begin with REGISTRY_ too, and be read as settings.
      enableServiceLinks: false
      securityContext: {runAsUser: 1000, runAsNonRoot: true, fsGroup: 1000, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: registry
          image: ${jsonencode(image)}
          env:
            - {name: REGISTRY_AUTH, value: htpasswd}
            - {name: REGISTRY_AUTH_HTPASSWD_REALM, value: workspace}
            - {name: REGISTRY_AUTH_HTPASSWD_PATH, value: /login/htpasswd}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          readinessProbe: {tcpSocket: {port: 5000}, periodSeconds: 2}
          volumeMounts:
            - {name: data, mountPath: /var/lib/registry}
            - {name: login, mountPath: /login}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: ${volume}}}
        - {name: login, secret: {secretName: registry}}
---
apiVersion: v1
kind: Service
metadata: {name: registry}
spec:
  selector: {app: registry}
  ports: [{port: 5000}]
---
# A node pulls neither by a Service's name nor over plain HTTP.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: registry}
spec:
  tls: [{hosts: [${host}]}]
  rules:
    - host: ${host}
      http:
        paths: [{path: /, pathType: Prefix, backend: {service: {name: registry, port: {number: 5000}}}}]
