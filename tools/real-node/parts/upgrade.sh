# From the last release to this tree and back, while the fleet is in charge.
# shellcheck shell=bash disable=SC2154

# The last release's admin commands take no kubeconfig.
released_status() { kubectl -n bulkhead exec svc/bulkhead-coordinator -- bulkhead status -o json; }
runs() {
    local images
    images=$(kubectl -n bulkhead get pods -l 'app.kubernetes.io/component in (worker,coordinator)' -o 'jsonpath={..containers[*].image}')
    is "localhost/bulkhead:$1" "$(tr ' ' '\n' <<<"$images" | sort -u)"
}
is_pinned() { jq -e '.pins.before == "bulkhead-worker-1"' <<<"$(released_status)"; }

step "Installing the last release, in charge"
make_namespace restricted
helm install bulkhead "$RELEASED/charts/bulkhead" -n bulkhead -f "$here/values.yaml" --set image.tag=released \
    --wait --timeout 4m >/dev/null
helm upgrade bulkhead "$RELEASED/charts/bulkhead" -n bulkhead --reuse-values --set takeover=true --wait --timeout 4m >/dev/null
STATUS=released_status eventually 90 "three workers are in charge" works_with 3
kubectl -n bulkhead exec svc/bulkhead-coordinator -- bulkhead pin namespace before --to bulkhead-worker-1 >/dev/null

step "helm upgrade to this tree, with values that do not mention the takeover"
helm upgrade bulkhead "$chart" -n bulkhead -f "$here/values.yaml" --wait --timeout 6m >/dev/null
eventually 120 "every pod is new" runs 1
eventually 120 "three workers are in charge" works_with 3
eventually 30 "the pin is kept" is_pinned
deploy upgraded

step "helm rollback"
helm rollback bulkhead -n bulkhead --wait --timeout 6m >/dev/null
eventually 120 "every pod is old" runs released
STATUS=released_status eventually 120 "three workers are in charge" works_with 3
is_pinned >/dev/null
deploy rolled-back
uninstall
