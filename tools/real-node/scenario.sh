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

# The operator has only the chart's roles.
bulkhead() { "$BULKHEAD" "$@" --kubeconfig operator.kubeconfig; }
install_chart() { helm install bulkhead "$chart" -n bulkhead -f "$here/values.yaml" --wait --timeout 4m "$@" >/dev/null; }
upgrade() { helm upgrade bulkhead "$chart" -n bulkhead --reset-then-reuse-values --wait --timeout 4m "$@" >/dev/null; }

current_status() { bulkhead status -o json; }
status_is() {
    local status
    status=$("${STATUS:-current_status}") || return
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

record_the_end() {
    { kubectl get pods -A -o wide && kubectl get events -A && bulkhead status; } >"$LOGS/end.log" 2>&1 || true
}

make_namespace() {
    kubectl create namespace bulkhead >/dev/null
    kubectl label namespace bulkhead "pod-security.kubernetes.io/enforce=$1" >/dev/null
    kubectl -n bulkhead create secret generic cluster-keys --from-file sa.key --from-file ca.crt --from-file ca.key \
        --from-file root-ca.crt=serving/apiserver.crt >/dev/null
}

uninstall() {
    step "helm uninstall"
    helm uninstall bulkhead -n bulkhead >/dev/null
    eventually 60 "stock holds the Lease" stock_holds_the_lease
    eventually 90 "Bulkhead's pods are gone" has_pods bulkhead 0
    kubectl delete namespace bulkhead --timeout 2m >/dev/null
}

step "Starting a node, with stock in charge of an application"
isolate node
open_network
start_control_plane
trap record_the_end EXIT
start_node 1 "$NODE_IP"
start_dns
eventually 120 "the node is ready" kubectl wait node/node --for condition=Ready --timeout 5s
add_volumes
./jaeger-bridge "$NODE_IP:4317" "$LOGS" >jaeger.url &
deploy before
before=$(containers before)

for part in $PARTS; do
    # shellcheck source=/dev/null
    source "$here/parts/$part.sh"
done
deploy after
is "$before" "$(containers before)"
serves before one
step "Passed, and no application pod was restarted"
