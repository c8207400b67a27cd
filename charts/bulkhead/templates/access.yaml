{{- $coordinator := list . "coordinator" }}
{{- $selector := list }}
{{- range $label, $value := include "bulkhead.selector" $coordinator | fromYaml }}
{{- $selector = append $selector (printf "%s=%s" $label $value) }}
{{- end }}
# How admin commands find the coordinators. Those add their CA bundle.
apiVersion: v1
kind: ConfigMap
metadata:
  name: bulkhead-access
  namespace: kube-system
  labels:
    {{- include "bulkhead.labels" $coordinator | nindent 4 }}
data:
  namespace: {{ quote .Release.Namespace }}
  selector: {{ join "," $selector | quote }}
  port: "7071"
  serverName: {{ include "bulkhead.host" $coordinator }}

{{- $map := dict "apiGroups" (list "") "resources" (list "configmaps") "resourceNames" (list "bulkhead-access") }}
{{- $account := dict "kind" "ServiceAccount" "name" (include "bulkhead.name" $coordinator) "namespace" .Release.Namespace }}
{{- include "bulkhead.role" (list . "Role" "kube-system" "publisher" (list (merge (dict "verbs" (list "get" "patch")) $map)) (list $account)) }}

{{- /* The way to a coordinator, which by itself allows nothing there. */}}
{{- $admins := .Values.adminSubjects | default list }}
{{- $viewers := .Values.viewerSubjects | default list }}
{{- $tunnel := list
      (dict "apiGroups" (list "") "resources" (list "pods") "verbs" (list "get" "list" "watch"))
      (dict "apiGroups" (list "") "resources" (list "pods/portforward") "verbs" (list "get" "create")) }}
{{- include "bulkhead.role" (list . "Role" "kube-system" "finder" (list (merge (dict "verbs" (list "get")) $map)) (concat $admins $viewers)) }}
{{- include "bulkhead.role" (list . "Role" .Release.Namespace "admin" $tunnel $admins) }}
{{- include "bulkhead.role" (list . "Role" .Release.Namespace "viewer" $tunnel $viewers) }}

{{- /* What a coordinator lets them do. */}}
{{- $pages := dict "nonResourceURLs" (list "/" "/metrics") "verbs" (list "get") }}
{{- $questions := list }}
{{- range list "GetStatus" "WatchStatus" "Locate" "PreviewDrain" "Diff" "Explain" "Top" }}
{{- $questions = append $questions (print "/bulkhead.admin.v1.Admin/" .) }}
{{- end }}
{{- include "bulkhead.role" (list . "ClusterRole" "" "viewer" (list $pages (dict "nonResourceURLs" $questions "verbs" (list "post"))) $viewers) }}
{{- include "bulkhead.role" (list . "ClusterRole" "" "admin" (list $pages (dict "nonResourceURLs" (list "/bulkhead.admin.v1.Admin/*") "verbs" (list "post"))) $admins) }}
