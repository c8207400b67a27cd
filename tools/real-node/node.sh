# A cluster, inside the namespaces that `run` has made. A node's files go in the working directory.
# shellcheck shell=bash

NODE_IP=10.200.0.1
POD_RANGE=10.244.0.0/16
SERVICE_RANGE=10.96.0.0/16

# isolate NAME: leaves a node no way to change the host.
isolate() {
    local controllers setting
    mount -t sysfs -o ro sysfs /sys
    mount -t tmpfs tmpfs /sys/fs/cgroup
    for controllers in $HIERARCHIES; do
        mkdir "/sys/fs/cgroup/${controllers#name=}"
        mount -t cgroup -o "${controllers/#name=/none,name=}" cgroup "/sys/fs/cgroup/${controllers#name=}"
    done
    mkdir lib "$LOGS/$1"
    touch resolv.conf
    mount --bind resolv.conf /etc/resolv.conf
    mount -t tmpfs tmpfs /run
    mount --bind lib /var/lib
    mount --bind "$LOGS/$1" /var/log

    # kubelet insists on these host-wide settings, so it is shown files that hold them.
    mount --bind /proc/sys /proc/sys
    mount --bind /proc/sys/net /proc/sys/net
    mount -o remount,bind,ro /proc/sys
    for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
        kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
        echo "${setting#*=}" >"${setting##*/}"
        mount --bind "${setting##*/}" "/proc/sys/${setting%=*}"
    done
    mount --make-rshared /

    hostname "$1"
    ip link set lo up
    echo 1 >/proc/sys/net/ipv4/ip_forward
}

# The first node's network, which has no route out.
open_network() {
    ip link add node0 type veth peer name node1
    ip address add "$NODE_IP/24" dev node0
    for link in node0 node1; do ip link set "$link" up; done
    ip route add "$SERVICE_RANGE" dev node0
    # What is sent to a lost node gets no answer.
    ip route add blackhole "$POD_RANGE"
}

# add_node NUMBER: starts a node in namespaces of its own, wired to the first. Killing $! ends all that runs on it.
add_node() {
    local controllers cgroups=() file
    for controllers in $HIERARCHIES; do
        cgroups+=("/sys/fs/cgroup/${controllers#name=}/node-$1")
        mkdir "${cgroups[-1]}"
    done
    for file in cpuset.cpus cpuset.mems; do cat "/sys/fs/cgroup/cpuset/$file" >"/sys/fs/cgroup/cpuset/node-$1/$file"; done
    mkdir "node-$1" "$LOGS/of-node-$1"
    (
        cd "node-$1"
        for file in "${cgroups[@]}"; do echo "$BASHPID" >"$file/cgroup.procs"; done
        LOGS=$LOGS/of-node-$1 exec unshare --net --mount --propagation private --pid --ipc --uts --cgroup --fork \
            --kill-child --mount-proc "$BASH" "$here/other-node.sh" "$1"
    ) &
    eventually 30 "node-$1 has its namespaces" test -d "node-$1/lib"
    ip link add "to-$1" type veth peer name uplink netns $!
    ip address add "10.200.$1.1/24" dev "to-$1"
    ip link set "to-$1" up
    ip route add "10.244.$1.0/24" via "10.200.$1.2"
}

launch() { "$@" >>"$LOGS/$(basename "$1").log" 2>&1 & }

# certificate NAME SUBJECT
certificate() { openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj "$2" -keyout "$1.key" -out "$1.crt" 2>/dev/null; }

# kubeconfig USER GROUP
kubeconfig() {
    local token
    token=$(openssl rand -hex 16)
    echo "$token,$1,$1,$2" >>tokens.csv
    cat >"$1.kubeconfig" <<EOF
apiVersion: v1
kind: Config
current-context: node
clusters: [{name: node, cluster: {server: "https://$NODE_IP:6443", certificate-authority: $PWD/serving/apiserver.crt}}]
users: [{name: user, user: {token: "$token"}}]
contexts: [{name: node, context: {cluster: node, user: user}}]
EOF
}

start_control_plane() {
    certificate ca /CN=cluster-ca
    certificate kubelet-client /O=system:masters/CN=apiserver
    openssl genrsa -out sa.key 2048 2>/dev/null
    kubeconfig admin system:masters
    kubeconfig operator operators
    kubeconfig viewer viewers
    export KUBECONFIG=$PWD/admin.kubeconfig

    launch etcd --data-dir etcd
    launch kube-apiserver --etcd-servers http://localhost:2379 --cert-dir serving --token-auth-file tokens.csv \
        --client-ca-file ca.crt --authorization-mode RBAC --advertise-address "$NODE_IP" \
        --service-cluster-ip-range "$SERVICE_RANGE" --service-account-issuer https://kubernetes.default.svc \
        --service-account-key-file sa.key --service-account-signing-key-file sa.key \
        --kubelet-preferred-address-types InternalIP \
        --kubelet-client-certificate kubelet-client.crt --kubelet-client-key kubelet-client.key
    eventually 120 "the apiserver is ready" kubectl get --raw /readyz
    launch kube-scheduler --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0
    launch stock
}

# It exits when it loses its Lease, and is started again as a static pod would be.
stock() {
    while sleep 1; do
        kube-controller-manager --kubeconfig "$KUBECONFIG" --secure-port 0 --flex-volume-plugin-dir "$PWD/flex" \
            --root-ca-file serving/apiserver.crt --service-account-private-key-file sa.key \
            --cluster-signing-cert-file ca.crt --cluster-signing-key-file ca.key \
            --allocate-node-cidrs --cluster-cidr "$POD_RANGE" || true
    done
}

# start_node NUMBER ADDRESS
start_node() {
    local archive
    mkdir cni
    cat >cni/pods.conflist <<EOF
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "cni0", "isDefaultGateway": true,
  "hairpinMode": true, "ipam": {"type": "host-local", "subnet": "10.244.$1.0/24"}}]}
EOF
    cat >containerd.toml <<EOF
version = 2
[plugins."io.containerd.internal.v1.opt"]
  path = "$PWD/opt"
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "localhost/busybox:1"
  restrict_oom_score_adj = true
  cni = {bin_dir = "/usr/lib/cni", conf_dir = "$PWD/cni"}
EOF
    cat >kubelet.yaml <<EOF
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
protectKernelDefaults: true
failSwapOn: false
oomScoreAdj: 0
maxOpenFiles: 20000
resolvConf: ""
clusterDNS: [$NODE_IP]
clusterDomain: cluster.local
volumePluginDir: /var/lib/kubelet/volumeplugins
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
authentication: {x509: {clientCAFile: $HOME/kubelet-client.crt}}
EOF
    launch containerd --config containerd.toml
    eventually 30 "containerd answers" ctr version
    for archive in "$IMAGES"/*.tar; do ctr -n k8s.io images import "$archive" >/dev/null; done
    launch kubelet --config kubelet.yaml --kubeconfig "$KUBECONFIG" --node-ip "$2"
    launch kube-proxy --kubeconfig "$KUBECONFIG" --proxy-mode iptables --cluster-cidr "$POD_RANGE" --oom-score-adj 0 \
        --conntrack-max-per-core 0 --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0
}

start_dns() {
    cat >Corefile <<EOF
.:53 {
    bind $NODE_IP
    kubernetes cluster.local {
        kubeconfig $KUBECONFIG node
    }
}
EOF
    launch coredns -conf Corefile
}

# For the chart's etcd, if it is installed with persistence.
add_volumes() {
    local number
    for number in 1 2 3; do
        mkdir -m 777 "volume-$number"
        kubectl create -f - >/dev/null <<EOF
apiVersion: v1
kind: PersistentVolume
metadata: {name: volume-$number}
spec: {accessModes: [ReadWriteOnce], capacity: {storage: 4Gi}, hostPath: {path: $PWD/volume-$number}}
EOF
    done
}
