# From install to uninstall, with the default chart.
# shellcheck shell=bash disable=SC2154

secrets() {
    kubectl -n bulkhead get secrets -l app.kubernetes.io/managed-by=bulkhead-certifier -o 'jsonpath={..data}' | sha256sum
}

has_traces() {
    curl -fsS -G "$(<jaeger.url)/api/traces" -d "service=$1" -d "operation=$2" --data-urlencode "tags=$3" |
        jq -e '.data | length > 0'
}

step "helm install with three workers"
make_namespace restricted
install_chart --set-json 'viewerSubjects=[{"kind": "User", "name": "viewer"}]' "$@"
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

step "bulkhead rebalance with a kubeconfig, after loading one worker by hand"
for shard in $(bulkhead status -o json | jq -r '[.shards[] | select(.space == "namespace" and .keys > 0).id][:4][]'); do
    bulkhead move "$shard" --to bulkhead-worker-0 >/dev/null
done
bulkhead rebalance | tee rebalance.out
grep -q 'moved [1-9]' rebalance.out || fail "rebalance moved nothing"
if "$BULKHEAD" rebalance --kubeconfig viewer.kubeconfig 2>/dev/null; then fail "a viewer may rebalance"; fi
"$BULKHEAD" status --kubeconfig viewer.kubeconfig >/dev/null
if kubectl --kubeconfig operator.kubeconfig -n bulkhead exec svc/bulkhead-coordinator -- bulkhead version 2>/dev/null; then
    fail "an admin may run programs in the pods"
fi
kubectl -n bulkhead exec svc/bulkhead-coordinator -- bulkhead status >/dev/null

step "The rollout's reconciles and the moves, read back from Jaeger"
for controller in deployment replicaset; do
    eventually 30 "Jaeger has the $controller controller's reconciles" has_traces bulkhead-worker reconcile \
        "{\"controller\": \"$controller-controller\", \"k8s.namespace.name\": \"shop\"}"
done
eventually 30 "Jaeger has a move" has_traces bulkhead-coordinator move '{}'

step "New certificates, and a helm upgrade that replaces every worker and coordinator"
kubectl -n bulkhead delete secrets bulkhead-{admin,coordinator,worker}-cert >/dev/null
upgrade --set 'workers.env[0].name=ROUND' --set 'coordinators.env[0].name=ROUND'
eventually 60 "the old coordinators are gone" status_is '(.coordinators | length) == 2'
eventually 60 "five workers are in charge" works_with 5
[[ $(secrets) != "$certificates" ]] || fail "the certificates are the old ones"

step "bulkhead page"
launch "$BULKHEAD" page --kubeconfig viewer.kubeconfig --listen 127.0.0.1:8001
eventually 30 "the page answers" curl -fsS -o page.html 'http://127.0.0.1:8001/?name=shop'
grep -q bulkhead-worker-4 page.html || fail "the page lacks a worker"
coordinator=$(kubectl -n bulkhead get service bulkhead-coordinator -o 'jsonpath={.spec.clusterIP}')
curl -fsk -o /dev/null "https://$coordinator:7071/healthz"
if curl -fsk -o /dev/null "https://$coordinator:7071/"; then fail "the page is open to anybody"; fi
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

uninstall
is "$shop" "$(containers shop)"
serves shop two
