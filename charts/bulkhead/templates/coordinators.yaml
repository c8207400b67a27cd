{{- $coordinator := list . "coordinator" }}
{{- $values := .Values.coordinators }}
{{- $takesOver := include "bulkhead.takesOver" . | empty | not }}
{{- $mode := $takesOver | ternary "takeover" "observe" }}
{{ include "bulkhead.serviceAccount" $coordinator }}
---
{{ include "bulkhead.disruptionBudget" $coordinator }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "bulkhead.metadata" $coordinator | nindent 2 }}
spec:
  # Workers write these endpoints, and cannot write until they have reached a coordinator.
  publishNotReadyAddresses: true
  selector:
    {{- include "bulkhead.selector" $coordinator | nindent 4 }}
  ports:
    - {name: grpc, port: 7070, targetPort: grpc}
    - {name: https, port: 7071, targetPort: https}
---
# Each mode has a Deployment of its own, so that a change of mode removes all the old replicas at once. In a
# rolling update, the first new one would silence the manager that has yet to replace the observers.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "bulkhead.name" (list . ($takesOver | ternary "coordinator" "observer")) }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "bulkhead.labels" $coordinator | nindent 4 }}
spec:
  replicas: {{ $values.replicas }}
  minReadySeconds: 5
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "bulkhead.selector" $coordinator | nindent 6 }}
      bulkhead.internal/mode: {{ $mode }}
  template:
    metadata:
      {{- include "bulkhead.podMetadata" $coordinator | nindent 6 }}
        bulkhead.internal/mode: {{ $mode }}
    spec:
      {{- include "bulkhead.podBasics" $coordinator | nindent 6 }}
      {{- include "bulkhead.placement" $coordinator | nindent 6 }}
      containers:
        - name: coordinator
          {{- include "bulkhead.image" (list . .Values.image) | nindent 10 }}
          args:
            - coordinator
            - --{{ $mode }}
            - --listen={{ include "bulkhead.anyAddress" . }}:7070
            - --http-listen={{ include "bulkhead.anyAddress" . }}:7071
            {{- include "bulkhead.tlsFlags" . | nindent 12 }}
            - --publish-ca-file=/etc/bulkhead/tls/ca.crt
            - --etcd-endpoints={{ include "bulkhead.etcdEndpoints" . }}
            - --etcd-certfile=/etc/bulkhead/etcd/tls.crt
            - --etcd-keyfile=/etc/bulkhead/etcd/tls.key
            - --etcd-cafile=/etc/bulkhead/etcd/ca.crt
            {{- with .Values.tracing.jaegerUrl }}
            - {{ print "--jaeger-url=" . | quote }}
            {{- end }}
            {{- include "bulkhead.more" $values.args | nindent 12 }}
          env:
            # For admin commands under `kubectl exec`. The coordinator's own flags win over them.
            - {name: BULKHEAD_COORDINATOR, value: "https://{{ .Values.ipv6 | ternary "[::1]" "127.0.0.1" }}:7070"}
            - {name: BULKHEAD_GRPC_SERVER_NAME, value: {{ include "bulkhead.host" $coordinator }}}
            - {name: BULKHEAD_GRPC_CERT_FILE, value: /etc/bulkhead/admin/tls.crt}
            - {name: BULKHEAD_GRPC_KEY_FILE, value: /etc/bulkhead/admin/tls.key}
            - {name: BULKHEAD_GRPC_CA_FILE, value: /etc/bulkhead/admin/ca.crt}
            {{- include "bulkhead.tracingEnv" . | nindent 12 }}
            {{- include "bulkhead.more" $values.env | nindent 12 }}
          ports:
            - {name: grpc, containerPort: 7070}
            - {name: https, containerPort: 7071}
          {{- include "bulkhead.probes" . | nindent 10 }}
          resources: {{ toJson $values.resources }}
          volumeMounts:
            - {name: tls, mountPath: /etc/bulkhead/tls, readOnly: true}
            - {name: admin, mountPath: /etc/bulkhead/admin, readOnly: true}
            - {name: etcd, mountPath: /etc/bulkhead/etcd, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- include "bulkhead.more" $values.volumeMounts | nindent 12 }}
      volumes:
        - name: tls
          {{ include "bulkhead.secretSource" $coordinator }}
        - name: admin
          {{ include "bulkhead.secretSource" (list . "admin") }}
        - name: etcd
          {{ include "bulkhead.secretSource" (list . "etcdClient") }}
        - {name: tmp, emptyDir: {sizeLimit: 256Mi}}
        {{- include "bulkhead.more" $values.volumes | nindent 8 }}
