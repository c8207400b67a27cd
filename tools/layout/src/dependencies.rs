//! What each crate must build without.

use crate::cargo::built_for;

/// `needed` shows that the tree was read, and that names are spelt as `unwanted` spells them.
fn assert_builds_without(selection: &str, needed: &str, unwanted: &[&str]) {
    let built = built_for(selection);
    assert!(built.contains(needed), "{selection} no longer needs {needed}");
    let found: Vec<_> = unwanted.iter().filter(|name| built.contains(**name)).collect();
    assert!(found.is_empty(), "{selection} depends on {found:?}");
}

#[test]
fn the_model_needs_no_async_runtime() {
    assert_builds_without("bulkhead-model", "serde", &["tokio"]);
}

#[test]
fn the_runtime_needs_no_server_command_line_or_profiler() {
    assert_builds_without("bulkhead-runtime", "tokio", &["tonic", "axum", "clap", "pprof"]);
}

#[test]
fn the_controllers_need_no_server_or_profiler() {
    assert_builds_without("bulkhead-controllers", "bulkhead-runtime", &["tonic", "axum", "pprof"]);
    assert_builds_without("bulkhead-scheduler", "bulkhead-runtime", &["tonic", "axum", "pprof"]);
}

#[test]
fn cloud_providers_need_no_controllers() {
    assert_builds_without("bulkhead-cloud", "tonic", &["bulkhead-controllers"]);
}

#[test]
fn no_release_has_test_clocks_and_the_image_has_no_testbed() {
    assert_builds_without("bulkhead", "bulkhead-testbed", &["tokio/test-util"]);
    let image = "bulkhead --no-default-features";
    assert_builds_without(image, "tokio/time", &["bulkhead-testbed", "tokio/test-util"]);
    for recipe in [include_str!("../../../Containerfile"), include_str!("../../build-image")] {
        assert!(recipe.contains(" --no-default-features"), "{recipe}");
    }
}
