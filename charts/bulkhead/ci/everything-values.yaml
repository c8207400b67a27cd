takeover: true
imagePullSecrets: [{name: pull}]
workers:
  replicas: 5
  keysSecret: cluster-keys
  args: ["--controllers=*,-ttl-controller", --node-monitor-period=5s]
  env: [{name: RUST_LOG, value: info}]
  volumes: [{name: extra, emptyDir: {}}]
  volumeMounts: [{name: extra, mountPath: /extra}]
coordinators:
  args: [--shard-lease-duration=10s]
etcd:
  replicas: 3
  image: {tag: 3.7.0-0}
  persistence: {enabled: true, storageClassName: fast}
podAnnotations: {example.com/note: "a: {b} # 'c'"}
podLabels: {example.com/tier: "1"}
ipv6: true
adminSubjects: [{kind: Group, name: platform}]
viewerSubjects: [{kind: Group, name: on-call}]
tls:
  certManager:
    issuerRef: {name: company, kind: ClusterIssuer}
networkPolicy:
  metricsFrom: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
  adminFrom: [{ipBlock: {cidr: 192.0.2.0/24}}]
tracing:
  endpoint: http://jaeger.tracing:4317
  sampleRatio: 0.1
  jaegerUrl: https://jaeger.example.com/ui
monitoring:
  serviceMonitor: true
  alerts: true
  dashboard: true
  labels: {release: prometheus}
