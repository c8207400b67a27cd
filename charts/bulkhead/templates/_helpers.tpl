{{/* Most of these take (list $ COMPONENT). */}}

{{/* Short enough for a StatefulSet's revision label, and a valid start for a Service's name. */}}
{{- define "bulkhead.prefix" -}}
{{- $release := .Release.Name | replace "." "-" -}}
{{- hasPrefix "bulkhead" $release | ternary $release (print "bulkhead-" $release) | trunc 40 | trimSuffix "-" -}}
{{- end }}

{{- define "bulkhead.name" -}}
{{ include "bulkhead.prefix" (first .) }}-{{ last . }}
{{- end }}

{{- define "bulkhead.host" -}}
{{ include "bulkhead.name" . }}.{{ (first .).Release.Namespace }}.svc
{{- end }}

{{- define "bulkhead.selector" -}}
app.kubernetes.io/name: bulkhead
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "bulkhead.labels" -}}
{{ include "bulkhead.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{/* Ends with the labels, so that more can follow. */}}
{{- define "bulkhead.metadata" -}}
name: {{ include "bulkhead.name" . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "bulkhead.labels" . | nindent 2 }}
{{- end }}

{{- define "bulkhead.anyAddress" -}}
{{ .Values.ipv6 | ternary "[::]" "0.0.0.0" }}
{{- end }}

{{/* `helm upgrade --reuse-values` from a release without relays brings no values for them. */}}
{{- define "bulkhead.hasRelays" -}}
{{ if (.Values.relays).replicas }}true{{ end }}
{{- end }}

{{/* Only a fleet that is in charge has a Deployment of this name. */}}
{{- define "bulkhead.takesOver" -}}
{{- if kindIs "bool" .Values.takeover }}
{{- if .Values.takeover }}true{{ end }}
{{- else if lookup "apps/v1" "Deployment" .Release.Namespace (include "bulkhead.name" (list . "coordinator")) }}true{{ end }}
{{- end }}

{{- define "bulkhead.priorityClass" -}}
{{ .Values.priorityClassName | default (include "bulkhead.prefix" .) | quote }}
{{- end }}

{{- define "bulkhead.image" -}}
{{- $image := last . -}}
image: {{ print $image.repository ":" ($image.tag | default (first .).Chart.AppVersion) | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* Ends with the labels, so that more can follow. */}}
{{- define "bulkhead.podMetadata" -}}
{{- with (first .).Values.podAnnotations -}}
annotations: {{ toJson . }}
{{ end -}}
labels:
  {{- merge (include "bulkhead.selector" . | fromYaml) (first .).Values.podLabels | toYaml | nindent 2 }}
{{- end }}

{{- define "bulkhead.podBasics" -}}
{{- $root := first . -}}
serviceAccountName: {{ include "bulkhead.name" . }}
# A Service's variables would be called BULKHEAD_*, and be taken for flags.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
{{- with $root.Values.imagePullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- end }}

{{- define "bulkhead.placement" -}}
{{- $root := first . -}}
priorityClassName: {{ include "bulkhead.priorityClass" $root }}
{{- range $field, $value := pick $root.Values "nodeSelector" "tolerations" "affinity" }}
{{- if $value }}
{{ $field }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- if $root.Values.spreadOver }}
topologySpreadConstraints:
  {{- range $root.Values.spreadOver }}
  - topologyKey: {{ quote . }}
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    # The pods that a rollout replaces do not count.
    matchLabelKeys: [pod-template-hash]
    labelSelector:
      matchLabels:
        {{- include "bulkhead.selector" $ | nindent 8 }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "bulkhead.probes" -}}
readinessProbe:
  httpGet: {path: /readyz, port: https, scheme: HTTPS}
  periodSeconds: 2
  timeoutSeconds: 3
  failureThreshold: 5
livenessProbe:
  httpGet: {path: /healthz, port: https, scheme: HTTPS}
  timeoutSeconds: 10
  failureThreshold: 6
{{- end }}

{{/* The one certificate of a worker, relay or coordinator serves for gRPC and for HTTPS. */}}
{{- define "bulkhead.tlsFlags" -}}
- --grpc-cert-file=/etc/bulkhead/tls/tls.crt
- --grpc-key-file=/etc/bulkhead/tls/tls.key
- --grpc-ca-file=/etc/bulkhead/tls/ca.crt
- --tls-cert-file=/etc/bulkhead/tls/tls.crt
- --tls-private-key-file=/etc/bulkhead/tls/tls.key
{{- end }}

{{- define "bulkhead.tracingEnv" -}}
{{- with .Values.tracing }}
{{- if .endpoint -}}
- {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: {{ quote .endpoint }}}
- {name: OTEL_EXPORTER_OTLP_PROTOCOL, value: {{ quote .protocol }}}
- {name: OTEL_TRACES_SAMPLER, value: parentbased_traceidratio}
- {name: OTEL_TRACES_SAMPLER_ARG, value: {{ quote .sampleRatio }}}
{{- end }}
{{- end }}
{{- end }}

{{/* Appends a list from the values to one in a template. */}}
{{- define "bulkhead.more" -}}
{{ if . }}{{ toYaml . }}{{ end }}
{{- end }}

{{- define "bulkhead.serviceAccount" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "bulkhead.metadata" . | nindent 2 }}
{{- end }}

{{- define "bulkhead.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "bulkhead.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "bulkhead.selector" . | nindent 6 }}
{{- end }}

{{/* Binds a component's service account to the ClusterRole of the same name. */}}
{{- define "bulkhead.clusterRoleBinding" -}}
{{- $name := include "bulkhead.name" . -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "bulkhead.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ (first .).Release.Namespace | quote }}}
{{- end }}

{{- /* Takes (list $ KIND NAMESPACE NAME RULES SUBJECTS). A ClusterRole has no namespace. */}}
{{- define "bulkhead.role" -}}
{{- $component := list (first .) (index . 3) }}
{{- $metadata := include "bulkhead.metadata" $component | fromYaml }}
{{- $metadata = merge (omit $metadata "namespace") (empty (index . 2) | ternary dict (dict "namespace" (index . 2))) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ index . 1 }}
metadata: {{ toJson $metadata }}
rules: {{ toJson (index . 4) }}
{{- if last . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ index . 1 }}Binding
metadata: {{ toJson $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ index . 1 }}, name: {{ $metadata.name }}}
subjects: {{ toJson (last .) }}
{{- end }}
{{- end }}
