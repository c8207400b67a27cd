{{- $admin := list . "admin" }}
{{- $viewer := list . "viewer" -}}
# What `kubectl exec svc/...` and `kubectl port-forward svc/...` need, and a token for the status page.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "bulkhead.metadata" $admin | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [services]
    resourceNames: [{{ include "bulkhead.name" (list . "coordinator") }}]
    verbs: [get]
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods/exec, pods/portforward], verbs: [get, create]}
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    resourceNames: [{{ include "bulkhead.name" $viewer }}]
    verbs: [create]
{{- with .Values.adminSubjects }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "bulkhead.metadata" $admin | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "bulkhead.name" $admin }}}
subjects: {{ toJson . }}
{{- end }}
---
{{ include "bulkhead.serviceAccount" $viewer }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "bulkhead.name" $viewer }}
  labels:
    {{- include "bulkhead.labels" $viewer | nindent 4 }}
rules:
  - {nonResourceURLs: [/, /metrics], verbs: [get]}
---
{{ include "bulkhead.clusterRoleBinding" $viewer }}
