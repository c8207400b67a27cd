{{/* The members' pod names, with spaces between them. */}}
{{- define "bulkhead.etcdMembers" -}}
{{- range until (int .Values.etcd.replicas) }}{{ if . }} {{ end }}{{ include "bulkhead.name" (list $ "etcd") }}-{{ . }}{{ end }}
{{- end }}

{{/* Coordinators must be able to pass over a member that hangs, so they know each of several by name. */}}
{{- define "bulkhead.etcdEndpoints" -}}
{{- $urls := .Values.etcd.externalEndpoints }}
{{- if and (not $urls) (eq (int .Values.etcd.replicas) 1) }}
{{- $urls = list (printf "https://%s:2379" (include "bulkhead.host" (list . "etcd"))) }}
{{- else if not $urls }}
{{- range include "bulkhead.etcdMembers" . | splitList " " }}
{{- $urls = append $urls (printf "https://%s.%s:2379" . (include "bulkhead.host" (list $ "etcd"))) }}
{{- end }}
{{- end }}
{{- join "," $urls }}
{{- end }}

{{- define "bulkhead.etcdPeers" -}}
{{- $peers := list }}
{{- range include "bulkhead.etcdMembers" . | splitList " " }}
{{- $peers = append $peers (printf "%s=https://%s.%s:2380" . . (include "bulkhead.host" (list $ "etcd"))) }}
{{- end }}
{{- join "," $peers }}
{{- end }}
