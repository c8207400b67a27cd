etcd:
  externalEndpoints: [https://etcd-0.example.com:2379, https://etcd-1.example.com:2379]
tls:
  secrets: {coordinator: coordinator, worker: worker, admin: admin, etcdClient: etcd-client}
priorityClassName: system-cluster-critical
spreadOver: []
tolerations: []
relays:
  replicas: 0
