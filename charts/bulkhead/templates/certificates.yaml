{{- /*
A Secret that exists is kept, so an upgrade changes no certificate and deleting one renews it. etcd has an
authority of its own, because it admits any certificate that its authority has signed.
*/ -}}
{{- $etcd := include "bulkhead.host" (list . "etcd") }}
{{- $authorities := dict }}
{{- if not .Values.tls.secrets.coordinator }}
{{- $_ := set $authorities "ca" (dict
      "coordinator" (list (include "bulkhead.host" (list . "coordinator")) "localhost")
      "worker" (list (include "bulkhead.host" (list . "worker")))
      "admin" list) }}
{{- end }}
{{- if not .Values.tls.secrets.etcdClient }}
{{- $_ := set $authorities "etcd-ca" (dict "etcd" (list $etcd (print "*." $etcd) "localhost") "etcd-client" list) }}
{{- end }}

{{- range $authority, $hostsByHolder := $authorities }}
{{- $stored := (lookup "v1" "Secret" $.Release.Namespace (include "bulkhead.name" (list $ $authority))).data }}
{{- $ca := "" }}
{{- if $stored }}
{{- $ca = buildCustomCert (get $stored "tls.crt") (get $stored "tls.key") }}
{{- else }}
{{- $ca = genCA (print "bulkhead-" $authority) 3650 }}
{{- end }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "bulkhead.metadata" (list $ $authority) | nindent 2 }}
type: kubernetes.io/tls
data:
  tls.crt: {{ b64enc $ca.Cert }}
  tls.key: {{ b64enc $ca.Key }}

{{- range $holder, $hosts := $hostsByHolder }}
{{- $secret := list $ (print $holder "-tls") }}
{{- $data := (lookup "v1" "Secret" $.Release.Namespace (include "bulkhead.name" $secret)).data | default dict }}
{{- if ne (get $data "ca.crt") (b64enc $ca.Cert) }}
{{- $issued := genSignedCert (print "bulkhead-" $holder) nil $hosts (int $.Values.tls.validityDays) $ca }}
{{- $data = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $issued.Cert) "tls.key" (b64enc $issued.Key) }}
{{- end }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "bulkhead.metadata" $secret | nindent 2 }}
type: kubernetes.io/tls
data:
  {{- toYaml $data | nindent 2 }}
{{- end }}
{{- end }}
