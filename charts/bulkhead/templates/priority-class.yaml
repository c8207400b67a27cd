{{- if not .Values.priorityClassName }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "bulkhead.priorityClass" . }}
  labels:
    {{- include "bulkhead.labels" (list . "priority") | nindent 4 }}
value: 1000000000
description: Bulkhead runs the controllers that every other workload depends on.
{{- end }}
