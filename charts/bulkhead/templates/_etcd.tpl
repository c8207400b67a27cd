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

{{/* The Secret that the running member mounts, or `unready`, or nothing if there is no member. */}}
{{- define "bulkhead.runningEtcdSecret" -}}
{{- with lookup "v1" "Pod" .Release.Namespace (include "bulkhead.name" (list . "etcd-0")) }}
{{- $isReady := false }}
{{- range .status.conditions }}
{{- $isReady = or $isReady (and (eq .type "Ready") (eq .status "True")) }}
{{- end }}
{{- range .spec.volumes }}
{{- if eq .name "tls" }}{{ $isReady | ternary .secret.secretName "unready" }}{{ end }}
{{- end }}
{{- else }}
{{- if lookup "apps/v1" "StatefulSet" .Release.Namespace (include "bulkhead.name" (list . "etcd")) }}unready{{ end }}
{{- end }}
{{- end }}

{{/*
A member without a volume would lose the pins and cordons with its pod. So an upgrade leaves the pod, unless it does not work,
or its certificate is from an authority that the coordinators will not trust. The certifier goes on with that of 0.1.0.
*/}}
{{- define "bulkhead.keepsEtcdPod" -}}
{{- $trusted := list "" (include "bulkhead.secretName" (list . "etcd")) }}
{{- if and (include "bulkhead.hasCertifier" .) (not .Values.tls.secrets.etcd) }}
{{- $trusted = append $trusted (include "bulkhead.name" (list . "etcd-tls")) }}
{{- end }}
{{- if and (not .Values.etcd.persistence.enabled) (not .Values.etcd.replacePod) (has (include "bulkhead.runningEtcdSecret" .) $trusted) }}true{{ end }}
{{- end }}
