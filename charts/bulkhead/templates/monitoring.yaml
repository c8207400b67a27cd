{{- $values := .Values.monitoring }}
{{- if $values.serviceMonitor }}
{{- range without (list "coordinator" "worker" (include "bulkhead.hasRelays" . | empty | ternary "" "relay")) "" }}
{{- $component := list $ . }}
{{- $certified := list $ (replace "relay" "worker" .) }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "bulkhead.metadata" $component | nindent 2 }}
    {{- include "bulkhead.more" $values.labels | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "bulkhead.selector" $component | nindent 6 }}
  endpoints:
    - port: https
      scheme: https
      interval: 30s
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      tlsConfig:
        serverName: {{ include "bulkhead.host" $certified }}
        ca:
          secret: {name: {{ include "bulkhead.secretName" $certified | quote }}, key: ca.crt}
      # The alerts and the dashboard go by these names, whatever the release is called.
      relabelings:
        - {action: replace, targetLabel: job, replacement: bulkhead-{{ . }}}
{{- end }}
{{- end }}

{{- if $values.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "bulkhead.metadata" (list . "alerts") | nindent 2 }}
    {{- include "bulkhead.more" $values.labels | nindent 4 }}
spec:
  groups:
    {{- range (.Files.Get "files/alerts.yaml" | fromYaml).groups }}
    {{- if get (dict "bulkhead" true "bulkhead-in-charge" (include "bulkhead.takesOver" $) "bulkhead-relays" (include "bulkhead.hasRelays" $)) .name }}
    {{- list . | toYaml | nindent 4 }}
    {{- end }}
    {{- end }}
{{- end }}

{{- if $values.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "bulkhead.metadata" (list . "dashboard") | nindent 2 }}
    {{- merge (dict) $values.labels (dict "grafana_dashboard" "1") | toYaml | nindent 4 }}
data:
  bulkhead.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
