{{- if .Values.nodeAgent.enabled }}
{{- $agent := list . "node-agent" }}
{{- $values := .Values.nodeAgent }}
{{ include "bulkhead.serviceAccount" $agent }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "bulkhead.name" $agent }}
  labels:
    {{- include "bulkhead.labels" $agent | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
---
{{ include "bulkhead.clusterRoleBinding" $agent }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "bulkhead.metadata" $agent | nindent 2 }}
spec:
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  selector:
    matchLabels:
      {{- include "bulkhead.selector" $agent | nindent 6 }}
  template:
    metadata:
      {{- include "bulkhead.podMetadata" $agent | nindent 6 }}
    spec:
      {{- include "bulkhead.podBasics" $agent | nindent 6 }}
      # A node has no pod network and takes no other pods until the agent has set it up.
      hostNetwork: true
      priorityClassName: system-node-critical
      tolerations: [{operator: Exists}]
      nodeSelector: {{ toJson $values.nodeSelector }}
      containers:
        - name: node-agent
          {{- include "bulkhead.image" (list . .Values.image) | nindent 10 }}
          command: [bulkhead-node-agent]
          args:
            - --node-name=$(NODE_NAME)
            - {{ required "nodeAgent.enabled needs nodeAgent.metadataUrl" $values.metadataUrl | print "--metadata-url=" | quote }}
            - --http-listen={{ include "bulkhead.anyAddress" . }}:{{ $values.port }}
            {{- if $values.waitRoutes }}
            - --wait-routes
            {{- end }}
            {{- include "bulkhead.more" $values.args | nindent 12 }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            {{- include "bulkhead.more" $values.env | nindent 12 }}
          ports:
            - {name: https, containerPort: {{ $values.port }}}
          {{- include "bulkhead.probes" . | nindent 10 }}
          resources: {{ toJson $values.resources }}
{{- end }}
