{{- /* What the schema cannot say clearly. */ -}}
{{- $secrets := .Values.tls.secrets }}
{{- $etcd := .Values.etcd }}
{{- if not (has (len (compact (list $secrets.coordinator $secrets.worker $secrets.admin))) (list 0 3)) }}
{{- fail "tls.secrets.coordinator, .worker and .admin share an authority: give all three or none" }}
{{- end }}
{{- with (.Values.tls.certManager).issuerRef }}
{{- $_ := required "tls.certManager.issuerRef needs a name" .name }}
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
{{- $name := include "bulkhead.name" (list . "etcd") }}
{{- with lookup "apps/v1" "StatefulSet" .Release.Namespace $name }}
{{- $claim := (first (.spec.volumeClaimTemplates | default (list dict))).spec | default dict }}
{{- $changed := list }}
{{- if ne (int .spec.replicas) (int $etcd.replicas) }}
{{- $changed = append $changed "etcd.replicas" }}
{{- end }}
{{- if ne (not (empty $claim)) $etcd.persistence.enabled }}
{{- $changed = append $changed "etcd.persistence.enabled" }}
{{- else if $claim }}
{{- if ne ($claim.storageClassName | default "") $etcd.persistence.storageClassName }}
{{- $changed = append $changed "etcd.persistence.storageClassName" }}
{{- end }}
{{- /* The apiserver respells some sizes, so the one that was given is kept beside it. */}}
{{- if ne (dig "annotations" "bulkhead.internal/volume-size" $etcd.persistence.size .metadata) $etcd.persistence.size }}
{{- $changed = append $changed "etcd.persistence.size" }}
{{- end }}
{{- end }}
{{- if $changed }}
{{- fail (printf "%s cannot be changed in place. A new etcd loses only pins and cordons. 1: upgrade with the old etcd values and takeover=false, and wait until kube-controller-manager is in charge. 2: kubectl -n %s delete statefulset,service,pvc -l app.kubernetes.io/instance=%s,app.kubernetes.io/component=etcd. 3: upgrade with the new values. 4: set takeover=true again" (join " and " $changed) $.Release.Namespace $.Release.Name) }}
{{- end }}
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
