# false: Bulkhead warms up and writes nothing. true: it takes over from kube-controller-manager, which must
# keep running as the spare that brings Bulkhead's own pods back. Unset: false at install, and an upgrade keeps the
# mode that it finds. A tool that renders without the cluster, such as Argo CD, finds none, so set it there.
takeover: null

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
  # 1, or with persistence 3 or 5. An upgrade that changes this or the persistence is refused, with the steps to take.
  replicas: 1
  persistence:
    enabled: false
    storageClassName: ""
    size: 4Gi
  # Without persistence a new pod starts empty, so an upgrade leaves a working one as it is. Set this for an upgrade
  # that is to change it, such as its image, resources or Secret.
  replacePod: false
  image:
    repository: registry.k8s.io/etcd
    tag: 3.5.32-0
    pullPolicy: IfNotPresent
  resources:
    requests: {cpu: 50m, memory: 128Mi}

# By default a small Deployment, the certifier, issues the fleet's certificates and renews them.
tls:
  # How long each lasts, also with cert-manager. It is renewed after two thirds of that.
  validityDays: 90
  # Has cert-manager issue them instead, as in {name: my-ca, kind: ClusterIssuer}. The issuer must fill in ca.crt.
  certManager:
    issuerRef: {}
  # Your own Secrets, each with tls.crt, tls.key and ca.crt. Give the first three or none of them.
  secrets:
    coordinator: ""
    worker: ""
    admin: ""
    etcd: ""
    etcdClient: ""

certifier:
  resources:
    requests: {cpu: 5m, memory: 32Mi}

# Lets only the fleet's own pods reach etcd and the relays, and nothing reach any other port than those below.
networkPolicy:
  enabled: true
  # Who may reach the HTTPS ports, as in a NetworkPolicy's `from`. If empty, anybody.
  metricsFrom: []
  # Who may reach the coordinators' gRPC port beside the fleet. If empty, anybody. Commands with a kubeconfig need neither.
  adminFrom: []

# These apply to every pod but the node agent's.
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

# Users, groups or service accounts, as in a RoleBinding. Admins may run every command, and viewers those that change nothing.
adminSubjects: []
viewerSubjects: []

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
    requests: {cpu: 10m, memory: 16Mi}
