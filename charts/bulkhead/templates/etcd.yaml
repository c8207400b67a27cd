{{- if not .Values.etcd.externalEndpoints }}
{{- $etcd := list . "etcd" }}
{{- $values := .Values.etcd }}
{{- $host := include "bulkhead.host" $etcd }}
{{- $hasPeers := gt (int $values.replicas) 1 }}
{{ include "bulkhead.serviceAccount" $etcd }}
automountServiceAccountToken: false
---
{{ include "bulkhead.disruptionBudget" $etcd }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "bulkhead.metadata" $etcd | nindent 2 }}
spec:
  {{- if $hasPeers }}
  clusterIP: None
  {{- end }}
  # Workers write these endpoints, and cannot write without etcd.
  publishNotReadyAddresses: true
  selector:
    {{- include "bulkhead.selector" $etcd | nindent 4 }}
  ports:
    - {name: client, port: 2379, targetPort: client}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "bulkhead.metadata" $etcd | nindent 2 }}
  {{- if $values.persistence.enabled }}
  annotations: {bulkhead.internal/volume-size: {{ quote $values.persistence.size }}}
  {{- end }}
spec:
  replicas: {{ $values.replicas }}
  serviceName: {{ include "bulkhead.name" $etcd }}
  podManagementPolicy: Parallel
  updateStrategy:
    rollingUpdate: {partition: {{ include "bulkhead.keepsEtcdPod" . | empty | ternary 0 1 }}}
  {{- if $hasPeers }}
  # Longer than DNS caches keep a replaced member's old address.
  minReadySeconds: 35
  {{- end }}
  selector:
    matchLabels:
      {{- include "bulkhead.selector" $etcd | nindent 6 }}
  template:
    metadata:
      {{- include "bulkhead.podMetadata" $etcd | nindent 6 }}
    spec:
      {{- include "bulkhead.podBasics" $etcd | nindent 6 }}
      {{- include "bulkhead.placement" $etcd | nindent 6 }}
      # etcd would otherwise wait for the coordinators' watches, while it serves nobody.
      terminationGracePeriodSeconds: 2
      containers:
        - name: etcd
          {{- include "bulkhead.image" (list . $values.image) | nindent 10 }}
          command: [etcd]
          args:
            - --name=$(POD_NAME)
            - --data-dir=/var/lib/etcd/data
            - --auto-compaction-retention=1h
            - --enable-grpc-gateway=false
            - --listen-client-urls=https://{{ include "bulkhead.anyAddress" . }}:2379
            - --advertise-client-urls=https://{{ $hasPeers | ternary "$(POD_NAME)." "" }}{{ $host }}:2379
            - --client-cert-auth
            - --cert-file=/etc/etcd/tls.crt
            - --key-file=/etc/etcd/tls.key
            - --trusted-ca-file=/etc/etcd/ca.crt
            - --peer-client-cert-auth
            - --peer-cert-file=/etc/etcd/tls.crt
            - --peer-key-file=/etc/etcd/tls.key
            - --peer-trusted-ca-file=/etc/etcd/ca.crt
            {{- if $hasPeers }}
            - --listen-peer-urls=https://{{ include "bulkhead.anyAddress" . }}:2380
            - --initial-advertise-peer-urls=https://$(POD_NAME).{{ $host }}:2380
            - --initial-cluster={{ include "bulkhead.etcdPeers" . }}
            # A peer is known by its certificate. Reverse DNS lags behind a pod's new address.
            - --{{ regexMatch "^v?3\\.([6-9]|[1-9][0-9])\\." (toString $values.image.tag) | ternary "" "experimental-" }}peer-skip-client-san-verification
            {{- else }}
            - --listen-peer-urls=https://127.0.0.1:2380
            - --initial-advertise-peer-urls=https://127.0.0.1:2380
            - --initial-cluster=$(POD_NAME)=https://127.0.0.1:2380
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          ports:
            - {name: client, containerPort: 2379}
          # etcd's plain health port would also open its metrics.
          {{- $etcdctl := "etcdctl, '--endpoints=https://localhost:2379', --cert=/etc/etcd/tls.crt, --key=/etc/etcd/tls.key, --cacert=/etc/etcd/ca.crt" }}
          readinessProbe:
            exec:
              command: [{{ $etcdctl }}, endpoint, health]
            periodSeconds: 5
            timeoutSeconds: 10
          # etcd reads its CA bundle only at its start. This restarts one that has run for so many years that it does not know the
          # authority of its own certificate. It needs no quorum.
          livenessProbe:
            exec:
              command: [{{ $etcdctl }}, endpoint, status]
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          resources: {{ toJson $values.resources }}
          volumeMounts:
            - {name: tls, mountPath: /etc/etcd, readOnly: true}
            - {name: data, mountPath: /var/lib/etcd}
      volumes:
        - name: tls
          {{ include "bulkhead.secretSource" $etcd }}
        {{- if not $values.persistence.enabled }}
        - {name: data, emptyDir: {}}
        {{- end }}
  {{- if $values.persistence.enabled }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $values.persistence.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources: {requests: {storage: {{ quote $values.persistence.size }}}}
  {{- end }}
{{- end }}
