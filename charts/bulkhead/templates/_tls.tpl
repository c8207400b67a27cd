{{/* Takes (list $ KEY), where KEY is one of tls.secrets. */}}
{{- define "bulkhead.secretName" -}}
{{- $issued := include "bulkhead.name" (list (first .) (print (kebabcase (last .)) "-cert")) -}}
{{ get (first .).Values.tls.secrets (last .) | default $issued }}
{{- end }}

{{- define "bulkhead.secretSource" -}}
secret: {secretName: {{ include "bulkhead.secretName" . | quote }}, defaultMode: 0440}
{{- end }}

{{- define "bulkhead.usesCertManager" -}}
{{ if ((.Values.tls.certManager).issuerRef).name }}true{{ end }}
{{- end }}

{{/*
The certificates that the values do not supply, as JSON: by authority and then by holder, their host names. etcd has an
authority of its own, because it admits any certificate that its authority has signed.
*/}}
{{- define "bulkhead.wantedCertificates" -}}
{{- $etcd := include "bulkhead.host" (list . "etcd") }}
{{- $wanted := dict }}
{{- if not .Values.tls.secrets.coordinator }}
{{- $_ := set $wanted "fleet" (dict
      "coordinator" (list (include "bulkhead.host" (list . "coordinator")) "localhost")
      "worker" (list (include "bulkhead.host" (list . "worker")))
      "admin" list) }}
{{- end }}
{{- if not .Values.tls.secrets.etcdClient }}
{{- $_ := set $wanted "etcd" (dict "etcd" (list $etcd (print "*." $etcd) "localhost") "etcd-client" list) }}
{{- end }}
{{- toJson $wanted }}
{{- end }}

{{- define "bulkhead.hasCertifier" -}}
{{ if and (include "bulkhead.wantedCertificates" . | fromJson) (not (include "bulkhead.usesCertManager" .)) }}true{{ end }}
{{- end }}
