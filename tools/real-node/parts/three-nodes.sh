# Three nodes, an etcd and certificates from outside the chart, the node agent, and the loss of a node.
# shellcheck shell=bash disable=SC2154

# supply AUTHORITY HOLDER SUBJECT_ALT_NAMES
supply() {
    openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj "/CN=bulkhead-$2" -CA "$1.crt" -CAkey "$1.key" \
        -addext basicConstraints=CA:FALSE -addext "subjectAltName=$3" -keyout "own-$2.key" -out "own-$2.crt" 2>/dev/null
    kubectl -n bulkhead create secret generic "own-$2" --from-file "tls.crt=own-$2.crt" --from-file "tls.key=own-$2.key" \
        --from-file "ca.crt=$1.crt" >/dev/null
}
components_on() {
    kubectl -n bulkhead get pods --field-selector "spec.nodeName=$1" \
        -o 'jsonpath={range .items[*]}{.metadata.labels.app\.kubernetes\.io/component}{"\n"}{end}' | sort -u | xargs
}
is_set_up() { is Standard_D2s_v3 "$(kubectl get node "$1" -o 'jsonpath={.metadata.labels.node\.kubernetes\.io/instance-type}')"; }
is_unreachable() { kubectl get node "$1" -o 'jsonpath={.spec.taints}' | grep -q 'NoExecute.*unreachable'; }

step "Two more nodes"
add_node 2
add_node 3
third_node=$!
disown
for name in node-2 node-3; do
    eventually 180 "$name is ready" kubectl wait "node/$name" --for condition=Ready --timeout 5s
done

step "helm install with an external etcd, supplied certificates and the node agent"
make_namespace privileged
certificate fleet-ca /CN=fleet-ca
certificate etcd-ca /CN=etcd-ca
supply fleet-ca coordinator DNS:bulkhead-coordinator.bulkhead.svc
supply fleet-ca worker DNS:bulkhead-worker.bulkhead.svc
supply fleet-ca admin DNS:admin
supply etcd-ca etcd "IP:$NODE_IP"
supply etcd-ca etcd-client DNS:client
launch etcd --data-dir own-etcd --listen-peer-urls http://127.0.0.1:2480 --listen-client-urls "https://$NODE_IP:2479" \
    --advertise-client-urls "https://$NODE_IP:2479" --client-cert-auth --trusted-ca-file etcd-ca.crt \
    --cert-file own-etcd.crt --key-file own-etcd.key
launch busybox httpd -f -p "$NODE_IP:8090" -h "$here/mock-cloud"
install_chart -f "$here/three-nodes.yaml"
upgrade --set takeover=true
eventually 90 "three workers are in charge" works_with 3
is "" "$(kubectl -n bulkhead get pods -l 'app.kubernetes.io/component in (certifier,etcd)' -o name)"

step "The node agent sets up a node"
kubectl taint node node-2 node.cloudprovider.kubernetes.io/uninitialized=true:NoSchedule >/dev/null
eventually 60 "node-2 has its instance type" is_set_up node-2

step "Losing a node with a worker, a relay and a coordinator"
is "coordinator relay worker" "$(components_on node-3)"
kill -KILL "$third_node"
eventually 60 "two workers are in charge" works_with 2
step "Two workers are in charge"
eventually 120 "node-3 is tainted" is_unreachable node-3
deploy survivors
kubectl delete node node-3 >/dev/null
eventually 180 "the lost worker is replaced" works_with 3
uninstall
