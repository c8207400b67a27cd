use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::command_line;

const HEADER: &str = "apiVersion: config.bulkhead.internal/v1\nkind: BulkheadConfiguration\n";

fn parsed(line: &str, file: &str) -> Result<Parsed, String> {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("f"), file).unwrap();
    let config = format!("--config={}", dir.path().join("f").display());
    let words: Vec<OsString> = ["bulkhead"]
        .into_iter()
        .chain(line.split_whitespace())
        .chain([config.as_str()])
        .map(Into::into)
        .collect();
    parse(command_line(), &words).map_err(|error| error.to_string())
}

fn shown(flags: &str, file: &str) -> Result<String, String> {
    show(&parsed(&format!("config show {flags}"), file)?).map_err(|error| error.to_string())
}

#[test]
fn a_flag_wins_over_the_file_which_can_give_required_ones() {
    let file = format!(
        "{HEADER}worker:\n  name: a\n  coordinator: [a:1, b:1]\n  kube-api-burst: 7\n  kube-api-qps: 5\n"
    );
    let Parsed { root, matches, .. } =
        parsed("worker --kube-api-qps=9 --master=https://u:hunter2@a:1", &file).unwrap();
    let worker = &configz(&root, &matches)["worker"];
    assert_eq!([&worker["kube-api-burst"], &worker["kube-api-qps"]], [7, 9]);
    assert_eq!([&worker["coordinator"][1], &worker["master"]], ["b:1", "https://a:1"]);
}

#[test]
fn what_is_shown_loads_again_however_it_was_saved() {
    let flags = [
        "--controllers=*,-job,tokencleaner",
        "--name=007",
        "--name=true",
        "--name=1e3",
        "--kube-api-qps=0.5",
        "--kube-api-qps=-1",
        "--leader-elect=false",
        "--leader-elect-resource-name=other",
        "--root-ca-file=/no/such:file#1",
        "--profiling=0",
        "-v=4",
        "--cluster-cidr=10.0.0.0/8,fd00::/48",
        "--allocate-node-cidrs",
        "--etcd-endpoints=a:1,b:2",
        "--node-monitor-period=1m30s",
    ];
    let mut rng = StdRng::seed_from_u64(1);
    for _ in 0..6 {
        let count = rng.random_range(5..flags.len());
        let first =
            shown(&flags.sample(&mut rng, count).copied().collect::<Vec<_>>().join(" "), HEADER).unwrap();
        let json = serde_saphyr::from_str::<serde_json::Value>(&first).unwrap().to_string();
        for saved in [first.clone(), format!("\u{feff}# ours\n{first}").replace('\n', "\r\n"), json] {
            assert_eq!(shown("", &saved), Ok(first.clone()));
        }
    }
}

#[test]
fn a_bad_file_is_refused_by_the_name_of_its_key() {
    let deep = format!("worker: {}", "[".repeat(10_000));
    let large = format!("# {}", "x".repeat(2 << 20));
    let cases = [
        ("worker:\n  kube-api-qqs: 1", "worker.kube-api-qqs"),
        ("wroker: {}", "wroker"),
        ("worker:\n  name: a\n  name: b", "name"),
        ("worker:\n  node-monitor-period: soon", "worker.node-monitor-period"),
        ("coordinator:\n  observe: [true]", "coordinator.observe"),
        ("worker:\n  port: 10252", "--secure-port"),
        ("worker:\n  node-eviction-rate: .inf", "worker.node-eviction-rate"),
        (&deep, "cannot use --config"),
        (&large, "larger than 1 MiB"),
    ];
    for (text, cause) in cases {
        let error = shown("", &format!("{HEADER}{text}\n")).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
    assert!(shown("", &HEADER.replace("v1", "v2")).unwrap_err().contains("apiVersion must be"));
}

#[test]
fn a_stock_flag_whose_loss_would_be_unsafe_is_an_error() {
    assert!(
        shown(
            "--root-ca-file= --use-service-account-credentials=true --feature-gates=RotateKubeletServerCertificate=true",
            HEADER
        )
        .is_ok()
    );
    for flag in ["--cidr-allocator-type=CloudAllocator", "--enable-leader-migration"] {
        assert!(shown(flag, HEADER).unwrap_err().starts_with(flag.split('=').next().unwrap()));
    }
}

#[test]
fn the_published_reference_and_schema_are_those_of_the_code() {
    let docs = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs");
    let root = command_line();
    for (file, command, text) in [
        ("flags.md", "reference", reference::markdown(&root)),
        ("config.schema.json", "schema", reference::schema(&root)),
    ] {
        assert!(
            std::fs::read_to_string(docs.join(file)).unwrap() == text,
            "run `cargo run -- config {command} > docs/{file}`"
        );
    }
}

#[test]
fn text_in_the_file_keeps_its_spelling() {
    for name in ["1.10", "no", "010", "y", "0x1F", "true"] {
        let file = format!(
            "{HEADER}worker:\n  name: {name}\n  coordinator: a:1\n  profiling: no\n  cluster-cidr: ''\n"
        );
        let Parsed { root, matches, .. } = parsed("worker", &file).unwrap();
        assert_eq!(matches.subcommand_matches("worker").unwrap().get_one::<String>("name").unwrap(), name);
        assert_eq!(configz(&root, &matches)["worker"]["profiling"], false);
    }
}

#[test]
fn an_unsafe_flag_is_refused_from_the_file_too() {
    for entry in ["feature-gates: AllAlpha", "leader-elect-resource-name: other"] {
        let error = shown("", &format!("{HEADER}worker:\n  {entry}\n")).unwrap_err();
        assert!(error.contains(entry.split(':').next().unwrap()), "{error}");
    }
}

#[test]
fn the_content_type_may_be_one_value_or_a_list() {
    for value in ["application/json", "[application/json]"] {
        let text = shown("", &format!("{HEADER}worker:\n  kube-api-content-type: {value}\n")).unwrap();
        assert!(text.contains("application/json") && !text.contains("protobuf"), "{text}");
    }
}

#[test]
fn an_empty_value_unsets_a_flag_and_empties_a_list_that_has_a_default() {
    let worker = |flags: &str, entry: &str| {
        let text = shown(flags, &format!("{HEADER}worker:\n  {entry}\n")).unwrap();
        assert_eq!(shown("", &text).as_ref(), Ok(&text));
        serde_saphyr::from_str::<serde_json::Value>(&text).unwrap()["worker"].take()
    };
    assert!(worker("--cluster-cidr=", "cluster-cidr: 10.0.0.0/8")["cluster-cidr"].is_null());
    for list in ["controllers", "authorization-always-allow-paths"] {
        assert_eq!(worker("", &format!("{list}: []"))[list], serde_json::json!([""]));
        assert_eq!(worker(&format!("--{list}="), "name: a")[list], serde_json::json!([""]));
    }
    assert!(shown("--bogus=", HEADER).is_err() && shown("--pod-eviction-timeout=", HEADER).is_err());
}

#[test]
fn stocks_hidden_flags_and_underscores_are_accepted() {
    let text = shown("--allow-untagged-cloud --node-sync-period=10s --cluster_name=a_b", HEADER).unwrap();
    assert!(text.contains("cluster-name: a_b"), "{text}");
}

#[test]
fn nothing_is_shown_that_would_not_load() {
    for flag in ["leader-elect-lease-duration", "leader-elect-resource-lock"] {
        assert!(shown(&format!("--{flag}=abc"), HEADER).unwrap_err().contains(flag));
    }
}

#[test]
fn a_last_separator_starts_no_second_document() {
    let file = format!("---\n{HEADER}worker:\n  name: a\n");
    assert_eq!(shown("", &format!("{file}---\r\n# the end\n\n")).unwrap(), shown("", &file).unwrap());
    assert!(shown("", &format!("{file}{file}")).is_err());
}

#[test]
fn a_pasted_command_line_may_begin_with_the_programs_name() {
    let pasted = shown("/usr/local/bin/kube-controller-manager --concurrent-disruption-syncs=3", HEADER);
    assert!(pasted.unwrap().contains("concurrent-disruption-syncs: 3"));
}

#[test]
fn a_file_of_another_kind_is_named() {
    let error = shown("", "apiVersion: v1\nkind: Config\nclusters: []\n").unwrap_err();
    assert!(error.contains(r#"it is a "Config", and not a BulkheadConfiguration"#), "{error}");
}
