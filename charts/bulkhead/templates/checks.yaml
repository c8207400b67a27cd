{{- /* What the schema cannot say clearly. */ -}}
{{- $secrets := .Values.tls.secrets }}
{{- $etcd := .Values.etcd }}
{{- if not (has (len (compact (list $secrets.coordinator $secrets.worker $secrets.admin))) (list 0 3)) }}
{{- fail "tls.secrets.coordinator, .worker and .admin share an authority: give all three or none" }}
{{- end }}
{{- if $etcd.externalEndpoints }}
{{- $_ := required "etcd.externalEndpoints needs tls.secrets.etcdClient" $secrets.etcdClient }}
{{- else }}
{{- if ne (empty $secrets.etcd) (empty $secrets.etcdClient) }}
{{- fail "tls.secrets.etcd and .etcdClient share an authority: give both or neither" }}
{{- end }}
{{- if and (gt (int $etcd.replicas) 1) (not $etcd.persistence.enabled) }}
{{- fail "etcd.replicas above 1 needs etcd.persistence.enabled: a member that has lost its data cannot rejoin" }}
{{- end }}
{{- $running := lookup "apps/v1" "StatefulSet" .Release.Namespace (include "bulkhead.name" (list . "etcd")) }}
{{- if and $running (ne (int $running.spec.replicas) (int $etcd.replicas)) }}
{{- fail "etcd.replicas cannot be changed by an upgrade: uninstall, delete etcd's claims and install again" }}
{{- end }}
{{- end }}
{{- range concat .Values.coordinators.args .Values.workers.args ((.Values.relays).args | default list) }}
{{- if regexMatch "^--(observe|takeover|insecure|name|listen|advertise|http-listen)(=|$)" . }}
{{- fail (printf "args cannot hold %s: the chart decides that flag" .) }}
{{- end }}
{{- if regexMatch "^--anonymous-auth=[0fF]" . }}
{{- fail (printf "args cannot hold %s: the kubelet's probes have no credentials" .) }}
{{- end }}
{{- end }}
