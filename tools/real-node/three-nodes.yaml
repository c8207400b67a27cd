coordinators: {replicas: 3}
relays: {replicas: 3}
etcd:
  externalEndpoints: ["https://10.200.0.1:2479"]
tls:
  secrets: {coordinator: own-coordinator, worker: own-worker, admin: own-admin, etcdClient: own-etcd-client}
nodeAgent:
  enabled: true
  nodeSelector: {kubernetes.io/hostname: node-2}
  # It serves the files in mock-cloud, which describe that node.
  metadataUrl: http://10.200.0.1:8090
