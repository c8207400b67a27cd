# What the scripts here share. Source it.
# shellcheck shell=bash

repository=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
target=${CARGO_TARGET_DIR:-$repository/target}

fail() {
    echo "error: $*" >&2
    exit 1
}

need() {
    local program
    for program; do
        command -v "$program" >/dev/null || fail "$program is not on PATH; see docs/testing.md"
    done
}

# eventually SECONDS WHAT COMMAND..: repeats a command until it succeeds.
eventually() {
    local limit=$1 what=$2 output
    local deadline=$((SECONDS + limit))
    shift 2
    until output=$("$@" 2>&1); do
        ((SECONDS < deadline)) || fail "waited $limit s in vain until $what: $output"
        sleep 0.5
    done
}

# find_bulkhead debug|release [CARGO FLAG..]: builds the binary and sets BULKHEAD, unless the caller has named one.
find_bulkhead() {
    if [[ -z ${BULKHEAD:-} ]]; then
        (cd "$repository" && cargo build --locked --profile "${1/debug/dev}" "${@:2}")
        BULKHEAD=$target/$1/bulkhead
    fi
    [[ -f $BULKHEAD && -x $BULKHEAD ]] || fail "BULKHEAD=$BULKHEAD is not a program"
    BULKHEAD=$(realpath "$BULKHEAD")
}

# start_dev FLAG..: runs `bulkhead dev` in $scratch until the script ends, and points kubectl at it.
start_dev() {
    scratch=$(mktemp -d)
    "$BULKHEAD" dev --dir "$scratch" "$@" >"$scratch/banner" &
    dev=$!
    trap stop_dev EXIT
    export KUBECONFIG=$scratch/kubeconfig KUBECACHEDIR=$scratch/cache
    until [[ -f $KUBECONFIG ]]; do
        kill -0 "$dev" 2>/dev/null || fail "bulkhead dev has ended"
        sleep 0.2
    done
    KUBECTL=$(awk '/ get pods / {print $1}' "$scratch/banner")
    export KUBECTL
}

stop_dev() {
    local status=$?
    kill "$dev" 2>/dev/null && wait "$dev"
    if ((status == 0)); then rm -r "$scratch"; else echo "the logs are in $scratch/logs" >&2; fi
}
