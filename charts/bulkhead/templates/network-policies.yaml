{{- define "bulkhead.peer" -}}
{"podSelector": {"matchLabels": {{ include "bulkhead.selector" . | fromYaml | toJson }}}}
{{- end }}

{{- if (.Values.networkPolicy).enabled }}
{{- $values := .Values.networkPolicy }}
{{- $peers := dict }}
{{- range list "coordinator" "worker" "relay" "etcd" }}
{{- $_ := set $peers . (include "bulkhead.peer" (list $ .) | fromJson) }}
{{- end }}
{{- $metricsFrom := $values.metricsFrom | default list }}
{{- $grpcFrom := empty $values.adminFrom | ternary list (concat (list $peers.worker $peers.relay) ($values.adminFrom | default list)) }}

{{- /* By component and then by port, who may reach it. An empty list stands for anybody. */}}
{{- $open := dict "coordinator" (dict "7070" $grpcFrom "7071" $metricsFrom) "worker" (dict "10257" $metricsFrom) }}
{{- if include "bulkhead.hasRelays" . }}
{{- $_ := set $open "relay" (dict "7072" (list $peers.worker) "7073" $metricsFrom) }}
{{- end }}
{{- if not .Values.etcd.externalEndpoints }}
{{- $_ := set $open "etcd" (dict "2379" (list $peers.coordinator) "2380" (list $peers.etcd)) }}
{{- end }}
{{- if include "bulkhead.hasCertifier" . }}
{{- $_ := set $open "certifier" dict }}
{{- end }}

{{- range $component, $ports := $open }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "bulkhead.metadata" (list $ $component) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "bulkhead.selector" (list $ $component) | nindent 6 }}
  policyTypes: [Ingress]
  {{- with $ports }}
  ingress:
    {{- range $port, $from := . }}
    - ports: [{protocol: TCP, port: {{ $port }}}]
      {{- with $from }}
      from: {{ toJson . }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}
