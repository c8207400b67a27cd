# What `run` does inside its namespaces.
# shellcheck shell=bash source-path=SCRIPTDIR
set -euo pipefail
here=$(dirname "$0")
source "$here/../lib.sh"
source "$here/node.sh"
(($$ == 1)) || fail "start this with tools/real-node/run"
cd "$HOME"
chart=$repository/charts/bulkhead

step() { printf '[%3d s] %s\n' "$SECONDS" "$*"; }
is() { [[ $1 == "$2" ]] || fail "expected '$1', found '$2'"; }

# The operator has only the chart's Role.
operator() { kubectl --kubeconfig operator.kubeconfig -n bulkhead "$@"; }
bulkhead() { operator exec svc/bulkhead-coordinator -- bulkhead "$@"; }
upgrade() { helm upgrade bulkhead "$chart" -n bulkhead --reuse-values --wait --timeout 3m "$@" >/dev/null; }

status_is() {
    local status
    status=$(bulkhead status -o json) || return
    jq -e "$1" <<<"$status" >/dev/null || fail "$(jq -c '{lease, fence, warnings, workers}' <<<"$status")"
}
works_with() {
    status_is ".lease.state == \"held\" and .fence == \"enforced\" and all(.shards[]; .state == \"active\")
        and ([.workers[] | select(.shards > 0)] | length) == $1"
}
lease() { kubectl -n kube-system get lease kube-controller-manager -o "jsonpath={.spec.$1}"; }
stock_holds_the_lease() { [[ $(lease holderIdentity) == node_* ]]; }

rolled_out() { kubectl -n "$1" rollout status deployment/web --timeout 2m >/dev/null; }
serves() { is "$2" "$(curl -fsS -m 2 "http://$(kubectl -n "$1" get service web -o 'jsonpath={.spec.clusterIP}')")"; }
has_pods() { is "$2" "$(kubectl -n "$1" get pods -o name | wc -l)"; }
deploy() {
    kubectl create namespace "$1" >/dev/null
    kubectl -n "$1" create -f "$here/web.yaml" >/dev/null
    rolled_out "$1"
    eventually 30 "the Service in $1 answers" serves "$1" one
}
# A container that was restarted has another id.
containers() { kubectl -n "$1" get pods -o 'jsonpath={..status.containerStatuses[*].containerID}'; }
secrets() { kubectl -n bulkhead get secrets -l app.kubernetes.io/name=bulkhead -o 'jsonpath={..data}' | sha256sum; }

has_traces() {
    curl -fsS -G "$(<jaeger.url)/api/traces" -d "service=$1" -d "operation=$2" --data-urlencode "tags=$3" |
        jq -e '.data | length > 0'
}

record_the_end() {
    { kubectl get pods -A -o wide && kubectl get events -A && bulkhead status; } >"$LOGS/end.log" 2>&1 || true
}

step "Starting a node, with stock in charge of an application"
isolate
start_control_plane
trap record_the_end EXIT
start_node
add_volumes
./jaeger-bridge "$NODE_IP:4317" "$LOGS" >jaeger.url &
deploy before
before=$(containers before)

step "helm install with three workers"
kubectl create namespace bulkhead >/dev/null
kubectl label namespace bulkhead pod-security.kubernetes.io/enforce=restricted >/dev/null
kubectl -n bulkhead create secret generic cluster-keys --from-file sa.key --from-file ca.crt --from-file ca.key \
    --from-file root-ca.crt=serving/apiserver.crt >/dev/null
helm install bulkhead "$chart" -n bulkhead -f "$here/values.yaml" --wait --timeout 3m "$@" >/dev/null
eventually 60 "three workers observe" status_is '.lease.state == "observing" and (.workers | length) == 3'
stock_holds_the_lease || fail "installing took the Lease"
certificates=$(secrets)

step "Takeover"
upgrade --set takeover=true
eventually 90 "three workers are in charge" works_with 3
transitions=$(lease leaseTransitions)

step "A container behind a Service"
deploy shop

step "helm upgrade to five workers, under a rollout"
kubectl -n shop set env deployment/web VERSION=two >/dev/null
upgrade --set workers.replicas=5
rolled_out shop
eventually 30 "the old pods are gone" has_pods shop 3
eventually 30 "the Service answers with the new version" serves shop two
eventually 60 "five workers are in charge" works_with 5
is "$certificates" "$(secrets)"
shop=$(containers shop)

step "bulkhead rebalance over mutual TLS, after loading one worker by hand"
for shard in $(bulkhead status -o json | jq -r '[.shards[] | select(.space == "namespace" and .keys > 0).id][:4][]'); do
    bulkhead move "$shard" --to bulkhead-worker-0 >/dev/null
done
bulkhead rebalance | tee rebalance.out
grep -q 'moved [1-9]' rebalance.out || fail "rebalance moved nothing"
if bulkhead rebalance --grpc-cert-file /etc/bulkhead/tls/tls.crt --grpc-key-file /etc/bulkhead/tls/tls.key 2>/dev/null; then
    fail "a certificate that is not an admin's may rebalance"
fi

step "The rollout's reconciles and the moves, read back from Jaeger"
for controller in deployment replicaset; do
    eventually 30 "Jaeger has the $controller controller's reconciles" has_traces bulkhead-worker reconcile \
        "{\"controller\": \"$controller-controller\", \"k8s.namespace.name\": \"shop\"}"
done
eventually 30 "Jaeger has a move" has_traces bulkhead-coordinator move '{}'

step "helm upgrade that renews the certificates and replaces every worker and coordinator"
kubectl -n bulkhead delete secrets bulkhead-{admin,coordinator,worker}-tls >/dev/null
upgrade --set 'workers.env[0].name=ROUND' --set 'coordinators.env[0].name=ROUND'
eventually 60 "the old coordinators are gone" status_is '(.coordinators | length) == 2'
eventually 60 "five workers are in charge" works_with 5
[[ $(secrets) != "$certificates" ]] || fail "the certificates are the old ones"

step "The status page, by way of kubectl"
launch operator port-forward svc/bulkhead-coordinator 7071
launch kubectl proxy --kubeconfig /dev/null --server https://127.0.0.1:7071 --insecure-skip-tls-verify \
    --token "$(operator create token bulkhead-viewer)"
eventually 30 "the page answers" curl -fsS -o page.html 'http://127.0.0.1:8001/?name=shop'
grep -q bulkhead-worker-4 page.html || fail "the page lacks a worker"
if curl -fsk -o /dev/null https://127.0.0.1:7071/; then fail "the page is open to anybody"; fi
# So all of the above was Bulkhead's work.
is "$transitions" "$(lease leaseTransitions)"

step "Deleting all of Bulkhead's pods at once"
kubectl -n bulkhead delete pods --all --timeout 2m >/dev/null
eventually 180 "five workers are back in charge" works_with 5
deploy recovered

step "Back to stock, and takeover again"
upgrade --set takeover=false
eventually 60 "stock holds the Lease" stock_holds_the_lease
upgrade --set takeover=true
eventually 90 "five workers are in charge" works_with 5

step "helm uninstall"
helm uninstall bulkhead -n bulkhead >/dev/null
eventually 60 "stock holds the Lease" stock_holds_the_lease
deploy after
eventually 90 "Bulkhead's pods are gone" has_pods bulkhead 0
is "$before" "$(containers before)"
is "$shop" "$(containers shop)"
serves before one
serves shop two
step "Passed, and no application pod was restarted"
