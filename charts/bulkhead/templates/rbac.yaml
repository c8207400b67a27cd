{{- /* files/rbac.yaml is the output of `bulkhead rbac`, FlowSchemas included. tools/update-chart-rbac writes it. */ -}}
{{- $account := printf "system:serviceaccount:%s:%s" .Release.Namespace (include "bulkhead.prefix" .) }}
{{ .Files.Get "files/rbac.yaml"
  | replace "WORKER_USER" (print $account "-worker")
  | replace "COORDINATOR_USER" (print $account "-coordinator") }}
