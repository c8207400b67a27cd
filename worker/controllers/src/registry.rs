//! Every controller of stock, under its names there. Adding one is a module and a `built` on its line.

use bulkhead_runtime::Controller;

use crate::family_flags::FamilyFlags;

pub(crate) struct Entry {
    pub name: &'static str,
    /// Its older name, which `--controllers` also takes.
    pub alias: Option<&'static str>,
    pub is_on_by_default: bool,
    pub concurrency_flag: Option<&'static str>,
    /// `None` if Bulkhead has no counterpart.
    pub build: Option<Build>,
    /// The flag that it cannot run without, if that was not given.
    pub lacks: fn(&FamilyFlags) -> Option<&'static str>,
    /// Stock's names for the queues of its parts, in their order, where those differ from its own. The last serves the rest.
    queues: &'static [&'static str],
    /// Whether it has any business in this cluster. If not, it is off, and is not missed.
    pub applies: fn(&FamilyFlags) -> bool,
    pub is_gated: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Build {
    Whole(fn(&FamilyFlags) -> Controller),
    /// Parts with different scopes, which share the name, its flags and its metrics.
    InParts(fn(&FamilyFlags) -> Vec<Controller>),
}

const fn on(name: &'static str) -> Entry {
    Entry {
        name,
        alias: None,
        is_on_by_default: true,
        concurrency_flag: None,
        build: None,
        lacks: |_| None,
        queues: &[],
        applies: |_| true,
        is_gated: false,
    }
}

const fn off(name: &'static str) -> Entry {
    Entry { is_on_by_default: false, ..on(name) }
}

const fn gated(name: &'static str) -> Entry {
    Entry { is_gated: true, ..on(name) }
}

impl Entry {
    /// Nothing, if Bulkhead has no counterpart.
    pub fn parts(&self, flags: &FamilyFlags) -> Vec<Controller> {
        let parts = match self.build {
            Some(Build::Whole(build)) => vec![build(flags)],
            Some(Build::InParts(build)) => build(flags),
            None => Vec::new(),
        };
        let queue = |at: usize| self.queues.get(at).or(self.queues.last()).copied();
        let named = |(at, part)| queue(at).into_iter().fold(part, Controller::queue_name);
        parts.into_iter().enumerate().map(named).collect()
    }

    const fn queues(self, queues: &'static [&'static str]) -> Self {
        Self { queues, ..self }
    }

    const fn only_if(self, applies: fn(&FamilyFlags) -> bool) -> Self {
        Self { applies, ..self }
    }

    const fn alias(self, alias: &'static str) -> Self {
        Self { alias: Some(alias), ..self }
    }

    const fn syncs(self, flag: &'static str) -> Self {
        Self { concurrency_flag: Some(flag), ..self }
    }

    const fn built(self, build: fn(&FamilyFlags) -> Controller) -> Self {
        Self { build: Some(Build::Whole(build)), ..self }
    }

    const fn built_in_parts(self, build: fn(&FamilyFlags) -> Vec<Controller>) -> Self {
        Self { build: Some(Build::InParts(build)), ..self }
    }

    const fn lacks(self, lacks: fn(&FamilyFlags) -> Option<&'static str>) -> Self {
        Self { lacks, ..self }
    }
}

/// Of a built-in controller, from that or from its older name.
pub fn full_name(name: &str) -> Option<&'static str> {
    REGISTRY.iter().find(|entry| entry.name == name || entry.alias == Some(name)).map(|entry| entry.name)
}

#[rustfmt::skip]
pub(crate) static REGISTRY: &[Entry] = &[
    // Workloads
    on("replicaset-controller").alias("replicaset").syncs("concurrent-replicaset-syncs").built(|_| crate::replicas::replica_sets()),
    on("replicationcontroller-controller").queues(&["replicationmanager"]).alias("replicationcontroller").syncs("concurrent-rc-syncs").built(|_| crate::replicas::replication_controllers()),
    on("deployment-controller").alias("deployment").syncs("concurrent-deployment-syncs").built(|_| crate::deployment::controller()),
    on("statefulset-controller").alias("statefulset").syncs("concurrent-statefulset-syncs").built(|_| crate::statefulset::controller()),
    on("daemonset-controller").alias("daemonset").syncs("concurrent-daemonset-syncs").built(|_| crate::daemonset::controller()),
    on("job-controller").alias("job").syncs("concurrent-job-syncs").built(|_| crate::batch::job::controller()),
    on("cronjob-controller").alias("cronjob").syncs("concurrent-cron-job-syncs").built(|_| crate::batch::cron::controller()),
    on("ttl-after-finished-controller").queues(&["ttl_jobs_to_delete"]).alias("ttl-after-finished").syncs("concurrent-ttl-after-finished-syncs").built(|_| crate::batch::ttl::controller()),
    on("disruption-controller").alias("disruption").syncs("concurrent-disruption-syncs").built(|_| crate::disruption::disruption_budgets()),
    on("horizontal-pod-autoscaler-controller").queues(&["horizontalpodautoscaler"]).alias("horizontalpodautoscaling").syncs("concurrent-horizontal-pod-autoscaler-syncs").built(|flags| crate::autoscaling::autoscalers(&flags.autoscaler)),

    // Services
    on("endpoints-controller").queues(&["endpoint"]).alias("endpoint").syncs("concurrent-endpoint-syncs").built(|flags| crate::endpoints::endpoints(flags.endpoints)),
    on("endpointslice-controller").queues(&["endpoint_slice"]).alias("endpointslice").syncs("concurrent-service-endpoint-syncs").built(|flags| crate::endpoints::endpoint_slices(flags.endpoints)),
    on("endpointslice-mirroring-controller").queues(&["endpoint_slice_mirroring"]).alias("endpointslicemirroring").syncs("mirroring-concurrent-service-endpoint-syncs").built(|flags| crate::endpoints::mirroring(flags.endpoints)),
    on("service-cidr-controller").queues(&["ipaddresses"])
        .built(|_| crate::cluster::service_cidrs::controller()),

    // Accounts
    on("serviceaccount-controller").alias("serviceaccount").built(|_| crate::accounts::default_accounts()),
    on("serviceaccount-token-controller").queues(&["serviceaccount_tokens_service"]).alias("serviceaccount-token").syncs("concurrent-serviceaccount-token-syncs").built(|flags| crate::accounts::tokens(&flags.accounts)).lacks(|flags| flags.accounts.missing_key()),
    on("root-ca-certificate-publisher-controller").queues(&["root_ca_cert_publisher"]).alias("root-ca-cert-publisher").built(|flags| crate::accounts::root_ca_publisher(&flags.accounts))
        .lacks(|flags| flags.accounts.missing_root_ca()),
    on("legacy-serviceaccount-token-cleaner-controller").alias("legacy-service-account-token-cleaner")
        .built(|flags| crate::accounts::legacy_token_cleaner(&flags.accounts)),

    // Life cycle
    on("garbage-collector-controller").queues(&["garbage_collector_attempt_to_delete"]).alias("garbagecollector").syncs("concurrent-gc-syncs").built_in_parts(|flags| crate::garbage::collectors(&flags.garbage)),
    on("namespace-controller").alias("namespace").syncs("concurrent-namespace-syncs").built(|flags| crate::namespaces::deletion(&flags.namespaces)),
    on("resourcequota-controller").queues(&["resourcequota_primary"]).alias("resourcequota").syncs("concurrent-resource-quota-syncs").built(|flags| crate::quota::quotas(&flags.quota)),

    // Nodes
    on("node-lifecycle-controller").queues(&["node_lifecycle_controller", "node_lifecycle_controller", "node_lifecycle_controller_pods"]).alias("nodelifecycle").built_in_parts(|flags| crate::nodes::life_cycle(flags.nodes)),
    on("taint-eviction-controller").queues(&["noexec_taint_node", "noexec_taint_pod"]).built_in_parts(|_| crate::nodes::taint_eviction()),
    on("pod-garbage-collector-controller").queues(&["orphaned_pods_nodes"]).alias("podgc").built_in_parts(|flags| crate::nodes::pod_collector(flags.nodes)),
    on("node-ipam-controller").queues(&["cidrallocator_node"]).alias("nodeipam").built(|flags| crate::nodes::cidrs::controller(&flags.cidrs))
        .lacks(|flags| (!flags.cidrs.allocate_node_cidrs).then_some("--allocate-node-cidrs")),
    on("ttl-controller").queues(&["ttlcontroller"]).alias("ttl").built(|_| crate::nodes::ttl::controller()),

    // Storage and devices
    on("persistentvolume-binder-controller").queues(&["claims"]).alias("persistentvolume-binder")
        .built(|flags| crate::storage::binder::controller(&flags.storage)),
    on("persistentvolume-attach-detach-controller").queues(&["pvcs"]).alias("attachdetach")
        .built_in_parts(|flags| crate::storage::attach::controllers(&flags.storage)),
    on("persistentvolume-expander-controller").queues(&["volume_expand"]).alias("persistentvolume-expander")
        .built(|_| crate::storage::expansion::controller()),
    on("persistentvolume-protection-controller").queues(&["pvprotection"]).alias("pv-protection")
        .built(|_| crate::storage::protection::volumes()),
    on("persistentvolumeclaim-protection-controller").queues(&["pvcprotection"]).alias("pvc-protection").built(|_| crate::storage::claim_protection::controller()),
    on("volumeattributesclass-protection-controller").queues(&["vacprotection"])
        .built(|_| crate::storage::protection::attributes_classes()),
    on("ephemeral-volume-controller").queues(&["ephemeral_volume"]).alias("ephemeral-volume").syncs("concurrent-ephemeralvolume-syncs")
        .built(|_| crate::storage::ephemeral::controller()),
    on("resourceclaim-controller").queues(&["resource_claim"]).alias("resource-claim-controller").syncs("concurrent-resourceclaim-syncs")
        .built_in_parts(|_| crate::devices::controllers()),
    off("selinux-warning-controller"),

    // Certificates, roles and policies
    on("certificatesigningrequest-approving-controller").queues(&["certificate"]).alias("csrapproving")
        .built(|_| crate::certificates::approver()),
    on("certificatesigningrequest-signing-controller").queues(&["certificate"]).alias("csrsigning")
        .built(|flags| crate::certificates::signer(&flags.signing))
        .lacks(|flags| flags.signing.missing_authority()),
    on("certificatesigningrequest-cleaner-controller").alias("csrcleaner")
        .built(|_| crate::certificates::cleaner()),
    on("clusterrole-aggregation-controller").queues(&["ClusterRoleAggregator"]).alias("clusterrole-aggregation")
        .built(|_| crate::cluster::role_aggregation::controller()),
    on("validatingadmissionpolicy-status-controller").syncs("concurrent-validating-admission-policy-status-syncs")
        .built(|_| crate::policies::controller()),
    off("bootstrap-signer-controller").queues(&["bootstrap_signer_queue"]).alias("bootstrapsigner")
        .built(|_| crate::bootstrap::signer()),
    off("token-cleaner-controller").queues(&["token_cleaner"]).alias("tokencleaner")
        .built(|_| crate::bootstrap::cleaner()),

    // Stock skips these: they belong to a cloud provider, or to kube-scheduler.
    on("service-lb-controller").queues(&["service"]).alias("service").syncs("concurrent-service-syncs")
        .built_in_parts(|flags| crate::cloud::load_balancers(&flags.cloud)).only_if(|flags| flags.cloud.is_on()),
    on("node-route-controller").alias("route")
        .built(|flags| crate::cloud::routes(&flags.cloud, &flags.cidrs.cluster_cidr))
        .only_if(|flags| flags.cloud.wants_routes() && !flags.cidrs.cluster_cidr.is_empty()),
    on("cloud-node-controller").alias("cloud-node")
        .built(|flags| crate::cloud::node_set_up(&flags.cloud)).only_if(|flags| flags.cloud.is_on()),
    on("cloud-node-lifecycle-controller").alias("cloud-node-lifecycle")
        .built(|flags| crate::cloud::node_life_cycle(&flags.cloud, flags.nodes.node_monitor_period)).only_if(|flags| flags.cloud.is_on()),
    off("scheduler").built(|flags| bulkhead_scheduler::controller(&flags.scheduler)),

    // These do nothing unless their feature gates are on.
    gated("device-taint-eviction-controller").syncs("concurrent-device-taint-eviction-syncs")
        .built_in_parts(|_| crate::devices::taints::controllers()),
    gated("kube-apiserver-serving-clustertrustbundle-publisher-controller")
        .built(|flags| crate::certificates::bundle_publisher(flags.accounts.root_ca()))
        .lacks(|flags| flags.accounts.missing_root_ca()),
    gated("podcertificaterequest-cleaner-controller").built(|_| crate::certificates::pod_request_cleaner()),
    gated("storage-version-migrator-controller").alias("svm").built(|_| crate::migration::controller()),
    Entry { is_on_by_default: false, ..gated("storageversion-garbage-collector-controller").alias("storage-version-gc") },
];
