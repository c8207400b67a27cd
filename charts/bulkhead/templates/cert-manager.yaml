{{- if include "bulkhead.usesCertManager" . }}
{{- $wanted := include "bulkhead.wantedCertificates" . | fromJson }}
{{- $etcdAuthority := list . "etcd-issuer" }}
{{- $issuers := dict "fleet" .Values.tls.certManager.issuerRef "etcd" (dict "name" (include "bulkhead.name" $etcdAuthority)) }}
{{- if $wanted.etcd }}
{{- $selfSigner := list . "self-signer" }}
# Under the given issuer, etcd would admit every certificate that it has signed for anybody.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "bulkhead.metadata" $selfSigner | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "bulkhead.metadata" $etcdAuthority | nindent 2 }}
spec:
  secretName: {{ include "bulkhead.name" $etcdAuthority }}
  issuerRef: {name: {{ include "bulkhead.name" $selfSigner }}}
  isCA: true
  commonName: bulkhead-etcd-ca
  duration: 87600h
  # With the same key, certificates from before and after a renewal accept each other.
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "bulkhead.metadata" $etcdAuthority | nindent 2 }}
spec:
  ca: {secretName: {{ include "bulkhead.name" $etcdAuthority }}}
{{- end }}

{{- range $authority, $holders := $wanted }}
{{- range $holder, $hosts := $holders }}
{{- $certificate := list $ (print $holder "-cert") }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "bulkhead.metadata" $certificate | nindent 2 }}
spec:
  secretName: {{ include "bulkhead.name" $certificate }}
  issuerRef: {{ get $issuers $authority | toJson }}
  commonName: bulkhead-{{ $holder }}
  {{- with $hosts }}
  dnsNames: {{ toJson . }}
  {{- end }}
  usages: [digital signature, server auth, client auth]
  duration: {{ mul $.Values.tls.validityDays 24 }}h
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
{{- end }}
{{- end }}
{{- end }}
