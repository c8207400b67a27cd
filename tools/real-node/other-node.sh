# A further node, inside the namespaces that `add_node` has made. The argument is its number.
# shellcheck shell=bash source-path=SCRIPTDIR
set -euo pipefail
source "$(dirname "$0")/../lib.sh"
source "$(dirname "$0")/node.sh"
(($$ == 1)) || fail "start this with tools/real-node/run"

isolate "node-$1"
eventually 30 "the node is wired" ip link set uplink up
ip address add "10.200.$1.2/24" dev uplink
ip route add default via "10.200.$1.1"
start_node "$1" "10.200.$1.2"
wait
