use std::io::Write;

use rand::prelude::*;

use super::*;
use crate::plugin::Plugin;

fn read(body: &str) -> Result<Config, String> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    write!(file, "\u{feff}apiVersion: {API_VERSION}\r\nkind: {KIND}\r\n{body}").unwrap();
    Config::read(file.path().to_str().unwrap()).map_err(|error| error.to_string())
}

const ELABORATE: &str = "
parallelism: 16
clientConnection: {qps: 50}
podMaxBackoffSeconds: 30
profiles:
- schedulerName: packing
  plugins:
    multiPoint: {disabled: [{name: NodePorts}, {name: RemovedLongAgo}], enabled: [{name: NodeAffinity, weight: 7}]}
    score: {disabled: [{name: ImageLocality}], enabled: [{name: NodeResourcesFit, weight: 5}]}
    postFilter: {disabled: [{name: '*'}]}
  pluginConfig:
  - name: NodeResourcesFit
    args:
      kind: NodeResourcesFitArgs
      ignoredResourceGroups: [example.com]
      scoringStrategy:
        type: RequestedToCapacityRatio
        requestedToCapacityRatio: {shape: [{utilization: 20, score: 0}, {utilization: 70, score: 10}]}
- schedulerName: plain
";

#[test]
fn profiles_change_the_default_plugins() {
    let config = read(ELABORATE).unwrap();
    let [packing, plain] = &config.profiles[..] else { panic!("{config:?}") };
    assert_eq!(
        (plain.filters, &plain.weights, plain.preempts),
        (Profile::default().filters, &points::WEIGHTS.to_vec(), true)
    );
    assert!(
        !packing.preempts
            && !packing.filters.has(Plugin::NodePorts)
            && packing.filters.has(Plugin::NodeAffinity)
    );
    assert_eq!(packing.weights.iter().map(|(_, weight)| *weight).collect::<Vec<_>>(), [3, 7, 5, 2, 2, 1]);
    assert_eq!(["example.com/gpu", "cpu"].map(|resource| packing.fit.ignores(resource)), [true, false]);
    let curve = &packing.fit.scoring_strategy.requested_to_capacity_ratio;
    assert_eq!([0, 20, 45, 70, 100].map(|percent| curve.points_at(percent)), [0, 0, 50, 100, 100]);
}

#[test]
fn stocks_lease_goes_with_stocks_name_unless_the_file_names_one() {
    for (body, name, lease) in [
        ("", DEFAULT_NAME, Some("kube-scheduler")),
        ("", "other", None),
        ("profiles: [{schedulerName: other}]", DEFAULT_NAME, None),
        ("leaderElection: {resourceName: mine}", "other", Some("mine")),
        ("leaderElection: {leaderElect: false, resourceName: mine}", "other", None),
    ] {
        assert_eq!(read(body).unwrap().named(name).lease.as_deref(), lease, "{body} as {name}");
    }
}

#[test]
fn what_is_unsupported_or_wrong_is_refused_in_one_line() {
    let required =
        |rule| format!("addedAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {{{rule}}}}}");
    let args = |plugin: &str, args: &str| {
        format!("profiles: [{{pluginConfig: [{{name: {plugin}, args: {{{args}}}}}]}}]")
    };
    for (body, cause) in [
        ("extenders: [{urlPrefix: x}]".into(), "extenders are not supported"),
        ("profile: []".into(), "unknown field `profile`"),
        (
            "profiles: [{plugins: {filter: {enabled: [{name: Coscheduling}]}}}]".into(),
            "\"Coscheduling\" is not supported",
        ),
        ("profiles: [{plugins: {score: {enabled: [{name: NodePorts}]}}}]".into(), "not a score plugin"),
        (
            "profiles: [{plugins: {multiPoint: {disabled: [{name: '*'}]}}}]".into(),
            "PrioritySort cannot be disabled",
        ),
        ("profiles: [{schedulerName: a}, {schedulerName: a}]".into(), "two profiles"),
        ("profiles: [{schedulerName: a}, {}]".into(), "each needs a schedulerName"),
        ("podInitialBackoffSeconds: 0".into(), "podInitialBackoffSeconds is 0"),
        ("leaderElection: {resourceNamespace: other}".into(), "must be kube-system"),
        (args("InterPodAffinity", "hardPodAffinityWeight: 101"), "hardPodAffinityWeight is 101"),
        (args("NodeResourcesFit", "scoringStrategy: {type: Random}"), "Random"),
        (args("NodeAffinity", "addedAffinity: {required: {}}"), "no field \"required\""),
        (args("NodeAffinity", &required("nodeSelectorTerm: []")), "no field \"nodeSelectorTerm\""),
        (
            args("NodeAffinity", &required("nodeSelectorTerms: [{matchFields: [{key: a, operator: in}]}]")),
            "operator \"in\"",
        ),
        (args("PodTopologySpread", "defaultConstraints: [{maxskew: 1}]"), "no field \"maxskew\""),
        (
            args("DefaultPreemption", "minCandidateNodesPercentage: 0, minCandidateNodesAbsolute: 0"),
            "both be 0",
        ),
        (args("VolumeBinding", "shape: []"), "unknown field `shape`"),
    ] {
        let error = read(&body).unwrap_err();
        assert!(error.contains(cause) && !error.contains('\n'), "{body}: {error}");
    }
}

#[test]
fn a_damaged_file_never_causes_a_panic() {
    let mut rng = StdRng::seed_from_u64(1);
    let words: Vec<_> = ELABORATE.split(' ').collect();
    for _ in 0..200 {
        let mut damaged = words.clone();
        damaged[rng.random_range(0..words.len())] =
            ["", "-1", "9223372036854775807", "null", "[]", "{}", "\"\\n\""].choose(&mut rng).unwrap();
        match read(&damaged.join(" ")) {
            Ok(config) => assert!(!config.profiles.is_empty()),
            Err(error) => assert!(!error.is_empty()),
        }
    }
}
