apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
stringData:
  POSTGRES_PASSWORD: {{ required "set a password" .Values.password | quote }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  selector: {app: {{ .Release.Name }}}
  ports: [{port: 5432}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}
spec:
  serviceName: {{ .Release.Name }}
  selector:
    matchLabels: {app: {{ .Release.Name }}}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}}
    spec:
      containers:
        - name: postgres
          image: {{ .Values.image | quote }}
          envFrom: [{secretRef: {name: {{ .Release.Name }}}}]
          readinessProbe: {tcpSocket: {port: 5432}}
          volumeMounts: [{name: data, mountPath: /var/lib/postgresql/data, subPath: data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ .Values.size }}}}
