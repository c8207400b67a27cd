{{- if include "bulkhead.hasCertifier" . }}
{{- $certifier := list . "certifier" }}
{{- $name := include "bulkhead.name" $certifier }}
{{- $prefix := include "bulkhead.prefix" . }}
{{- $wanted := include "bulkhead.wantedCertificates" . | fromJson }}
{{- $days := int .Values.tls.validityDays }}
{{- $own := list }}
{{- $inherited := list }}
{{- range $authority, $holders := $wanted }}
{{- $kept := printf "%s-%s-authority" $prefix $authority }}
{{- $own = append $own $kept }}
{{- $old := list (eq $authority "fleet" | ternary "ca" "etcd-ca") }}
{{- $inherited = append $inherited (printf "%s-%s" $prefix (first $old)) }}
{{- range $holder, $_ := $holders }}
{{- $own = append $own (printf "%s-%s-cert" $prefix $holder) }}
{{- $old = append $old (print $holder "-tls") }}
{{- end }}

{{- /* The Secrets that the chart of 0.1.0 made stay for one more revision, so that the certifier can go on with their authority.
etcd's stays for as long as its pod mounts it. */}}
{{- range $secret := $old }}
{{- $secretName := include "bulkhead.name" (list $ $secret) }}
{{- if or (not (lookup "v1" "Secret" $.Release.Namespace $kept)) (eq $secretName (include "bulkhead.runningEtcdSecret" $)) }}
{{- with lookup "v1" "Secret" $.Release.Namespace $secretName }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "bulkhead.metadata" (list $ $secret) | nindent 2 }}
type: kubernetes.io/tls
data: {{ toJson .data }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
---
{{ include "bulkhead.serviceAccount" $certifier }}
{{- $secrets := dict "apiGroups" (list "") "resources" (list "secrets") }}
{{- $rules := list
      (merge (dict "resourceNames" $own "verbs" (list "get" "create" "patch" "update")) $secrets)
      (merge (dict "resourceNames" $inherited "verbs" (list "get")) $secrets) }}
{{- $account := dict "kind" "ServiceAccount" "name" $name "namespace" .Release.Namespace }}
{{- include "bulkhead.role" (list . "Role" .Release.Namespace "certifier" $rules (list $account)) }}
---
# The other pods start once it has made their Secrets. From then on they need it only when a renewal is due.
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "bulkhead.metadata" $certifier | nindent 2 }}
spec:
  replicas: 1
  selector:
    matchLabels:
      {{- include "bulkhead.selector" $certifier | nindent 6 }}
  template:
    metadata:
      {{- include "bulkhead.podMetadata" $certifier | nindent 6 }}
    spec:
      {{- include "bulkhead.podBasics" $certifier | nindent 6 }}
      {{- include "bulkhead.placement" $certifier | nindent 6 }}
      containers:
        - name: certifier
          {{- include "bulkhead.image" (list . .Values.image) | nindent 10 }}
          args:
            - certifier
            - --namespace={{ .Release.Namespace }}
            - --prefix={{ $prefix }}
            - --authorities={{ keys $wanted | sortAlpha | join "," }}
            - --lifetime={{ mul $days 24 }}h
            - --authority-lifetime={{ mul (max 3650 (mul $days 2)) 24 }}h
          resources: {{ toJson ((.Values.certifier).resources | default dict) }}
{{- end }}
