{{- $worker := list . "worker" }}
{{- $values := .Values.workers }}
{{ include "bulkhead.serviceAccount" $worker }}
---
{{ include "bulkhead.disruptionBudget" $worker }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "bulkhead.metadata" $worker | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "bulkhead.selector" $worker | nindent 4 }}
  ports:
    - {name: https, port: 10257, targetPort: https}
---
# Pins, cordons and placement go by a worker's name, which a StatefulSet keeps.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "bulkhead.metadata" $worker | nindent 2 }}
spec:
  replicas: {{ $values.replicas }}
  serviceName: {{ include "bulkhead.name" $worker }}
  podManagementPolicy: Parallel
  minReadySeconds: 5
  selector:
    matchLabels:
      {{- include "bulkhead.selector" $worker | nindent 6 }}
  template:
    metadata:
      {{- include "bulkhead.podMetadata" $worker | nindent 6 }}
    spec:
      {{- include "bulkhead.podBasics" $worker | nindent 6 }}
      {{- include "bulkhead.placement" $worker | nindent 6 }}
      # Handing shards over takes 28 s at most.
      terminationGracePeriodSeconds: 35
      containers:
        - name: worker
          {{- include "bulkhead.image" (list . .Values.image) | nindent 10 }}
          args:
            - worker
            - --name=$(POD_NAME)
            - --coordinator=https://{{ include "bulkhead.host" (list . "coordinator") }}:7070
            - --http-listen={{ include "bulkhead.anyAddress" . }}:10257
            {{- include "bulkhead.tlsFlags" . | nindent 12 }}
            {{- include "bulkhead.more" $values.args | nindent 12 }}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            {{- include "bulkhead.tracingEnv" . | nindent 12 }}
            {{- include "bulkhead.more" $values.env | nindent 12 }}
          ports:
            - {name: https, containerPort: 10257}
          {{- include "bulkhead.probes" . | nindent 10 }}
          resources: {{ toJson $values.resources }}
          volumeMounts:
            - {name: tls, mountPath: /etc/bulkhead/tls, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- if $values.keysSecret }}
            - {name: keys, mountPath: /etc/bulkhead/keys, readOnly: true}
            {{- end }}
            {{- include "bulkhead.more" $values.volumeMounts | nindent 12 }}
      volumes:
        - name: tls
          {{ include "bulkhead.secretSource" $worker }}
        # The CPU profiler spills to a file.
        - {name: tmp, emptyDir: {sizeLimit: 256Mi}}
        {{- with $values.keysSecret }}
        - name: keys
          secret: {secretName: {{ quote . }}, defaultMode: 0440}
        {{- end }}
        {{- include "bulkhead.more" $values.volumes | nindent 8 }}
