# false: Bulkhead warms up and writes nothing. true: it takes over from kube-controller-manager, which must
# keep running as the spare that brings Bulkhead's own pods back.
takeover: false

image:
  # No image is published: build one with tools/build-image.
  repository: localhost/bulkhead
  # The chart's appVersion if empty. It may end in @sha256:<digest>.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

workers:
  replicas: 3
  # kube-controller-manager's flags, such as --allocate-node-cidrs=true. A takeover needs --root-ca-file.
  args: []
  # A Secret to mount at /etc/bulkhead/keys, for the files that those flags name.
  keysSecret: ""
  env: []
  volumes: []
  volumeMounts: []
  resources:
    requests: {cpu: 200m, memory: 256Mi}

# Each watches the apiserver once for all workers. With none, every worker does that for itself.
relays:
  replicas: 2
  args: []
  env: []
  volumes: []
  volumeMounts: []
  resources:
    requests: {cpu: 100m, memory: 256Mi}

coordinators:
  replicas: 2
  args: []
  env: []
  volumes: []
  volumeMounts: []
  resources:
    requests: {cpu: 50m, memory: 64Mi}

# Holds the shard table. Losing its data loses only pins and cordons.
etcd:
  # The https:// URLs of an etcd that you run. Its client certificate goes in tls.secrets.etcdClient.
  externalEndpoints: []
  # 1, or with persistence 3 or 5. It cannot be changed by an upgrade.
  replicas: 1
  persistence:
    enabled: false
    storageClassName: ""
    size: 4Gi
  image:
    repository: registry.k8s.io/etcd
    tag: 3.5.21-0
    pullPolicy: IfNotPresent
  resources:
    requests: {cpu: 50m, memory: 128Mi}

tls:
  # Of the certificates that the chart generates. Their authorities last ten years.
  validityDays: 1825
  # Your own Secrets, each with tls.crt, tls.key and ca.crt. Give the first three or none of them.
  secrets:
    coordinator: ""
    worker: ""
    admin: ""
    etcd: ""
    etcdClient: ""

# These apply to workers, relays, coordinators and etcd.
nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
  - {key: CriticalAddonsOnly, operator: Exists}
affinity: {}
podAnnotations: {}
podLabels: {}
# Each component's pods are spread over these node labels, as far as the nodes allow.
spreadOver: [kubernetes.io/hostname, topology.kubernetes.io/zone]
# If empty, the chart makes a class of the highest priority that is open to users.
priorityClassName: ""
# Listen on :: instead of 0.0.0.0.
ipv6: false

# Users, groups or service accounts, as in a RoleBinding, who may run the admin commands with `kubectl exec`.
adminSubjects: []

tracing:
  # An OTLP collector, such as http://jaeger.tracing:4317. Empty for no traces.
  endpoint: ""
  protocol: grpc
  sampleRatio: 1
  # Where a browser finds Jaeger, for the status page's links.
  jaegerUrl: ""

monitoring:
  # These two need the Prometheus Operator.
  serviceMonitor: false
  alerts: false
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  # For all three, such as the label that your Prometheus selects by.
  labels: {}

# Replaces Azure's cloud-node-manager. It needs the host's network, so its namespace must allow that.
nodeAgent:
  enabled: false
  # Scheme, host and port of the instance metadata service. Required when the agent is enabled.
  metadataUrl: ""
  waitRoutes: false
  port: 10263
  args: []
  env: []
  nodeSelector:
    kubernetes.io/os: linux
  resources:
    requests: {cpu: 10m, memory: 24Mi}
