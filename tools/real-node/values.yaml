image: {tag: "1", pullPolicy: Never}
etcd:
  image: {repository: localhost/etcd, tag: "1", pullPolicy: Never}
workers:
  replicas: 3
  keysSecret: cluster-keys
  args:
    - --root-ca-file=/etc/bulkhead/keys/root-ca.crt
    - --service-account-private-key-file=/etc/bulkhead/keys/sa.key
    - --cluster-signing-cert-file=/etc/bulkhead/keys/ca.crt
    - --cluster-signing-key-file=/etc/bulkhead/keys/ca.key
    - --allocate-node-cidrs=true
    - --cluster-cidr=10.244.0.0/16
adminSubjects: [{kind: User, name: operator}]
tracing:
  endpoint: http://10.200.0.1:4317
