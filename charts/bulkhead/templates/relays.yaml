{{- $relay := list . "relay" }}
{{- $worker := list . "worker" }}
{{- if include "bulkhead.hasRelays" . }}
{{- $values := .Values.relays }}
{{ include "bulkhead.disruptionBudget" $relay }}
---
# Only for metrics. Workers learn each relay's address from the coordinators.
apiVersion: v1
kind: Service
metadata:
  {{- include "bulkhead.metadata" $relay | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "bulkhead.selector" $relay | nindent 4 }}
  ports:
    - {name: https, port: 7073, targetPort: https}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "bulkhead.metadata" $relay | nindent 2 }}
spec:
  replicas: {{ $values.replicas }}
  # Time for a new relay to list the cluster, and for workers to come to it.
  minReadySeconds: 30
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "bulkhead.selector" $relay | nindent 6 }}
  template:
    metadata:
      {{- include "bulkhead.podMetadata" $relay | nindent 6 }}
    spec:
      {{- /* Relays have the workers' account and certificate. */}}
      {{- include "bulkhead.podBasics" $worker | nindent 6 }}
      {{- include "bulkhead.placement" $relay | nindent 6 }}
      containers:
        - name: relay
          {{- include "bulkhead.image" (list . .Values.image) | nindent 10 }}
          args:
            - relay
            - --name=$(POD_NAME)
            - --coordinator=https://{{ include "bulkhead.host" (list . "coordinator") }}:7070
            - --listen={{ include "bulkhead.anyAddress" . }}:7072
            - --advertise={{ .Values.ipv6 | ternary "[$(POD_IP)]" "$(POD_IP)" }}:7072
            - --http-listen={{ include "bulkhead.anyAddress" . }}:7073
            {{- include "bulkhead.tlsFlags" . | nindent 12 }}
            {{- include "bulkhead.more" $values.args | nindent 12 }}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            {{- include "bulkhead.more" $values.env | nindent 12 }}
          ports:
            - {name: grpc, containerPort: 7072}
            - {name: https, containerPort: 7073}
          {{- include "bulkhead.probes" . | nindent 10 }}
          resources: {{ toJson $values.resources }}
          volumeMounts:
            - {name: tls, mountPath: /etc/bulkhead/tls, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- include "bulkhead.more" $values.volumeMounts | nindent 12 }}
      volumes:
        - name: tls
          {{ include "bulkhead.secretSource" $worker }}
        - {name: tmp, emptyDir: {sizeLimit: 256Mi}}
        {{- include "bulkhead.more" $values.volumes | nindent 8 }}
{{- end }}
