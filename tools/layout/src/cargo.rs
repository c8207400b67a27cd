//! What Cargo says about the workspace.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;

use serde::Deserialize;

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    targets: Vec<Target>,
}

#[derive(Deserialize)]
struct Target {
    kind: Vec<String>,
    src_path: PathBuf,
}

fn cargo(line: &str) -> String {
    let output = Command::new(env!("CARGO")).args(line.split(' ')).arg("--locked").output().unwrap();
    assert!(output.status.success(), "cargo {line}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The first file of each library and program.
pub fn crate_roots() -> Vec<PathBuf> {
    let metadata: Metadata = serde_json::from_str(&cargo("metadata --no-deps --format-version 1")).unwrap();
    let targets = metadata.packages.into_iter().flat_map(|package| package.targets);
    let is_product = |target: &Target| target.kind.iter().any(|kind| kind == "lib" || kind == "bin");
    targets.filter(is_product).map(|target| target.src_path).collect()
}

/// Every `CRATE` and `CRATE/FEATURE` that `cargo build --package SELECTION` compiles.
pub fn built_for(selection: &str) -> BTreeSet<String> {
    let tree =
        cargo(&format!("tree --edges no-dev --prefix none --format {{p}}|{{f}}| --package {selection}"));
    let mut built = BTreeSet::new();
    for line in tree.lines() {
        let name = line.split(' ').next().unwrap();
        let features = line.split('|').nth(1).unwrap();
        built.insert(name.to_owned());
        built.extend(features.split_terminator(',').map(|feature| format!("{name}/{feature}")));
    }
    built
}
