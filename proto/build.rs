use std::path::PathBuf;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut config = tonic_prost_build::Config::new();
    config
        .protoc_executable(protoc_bin_vendored::protoc_bin_path()?)
        .btree_map(["."])
        .bytes([".bulkhead.relay"]);
    let has_grpc = std::env::var_os("CARGO_FEATURE_GRPC").is_some();
    tonic_prost_build::configure()
        .build_client(has_grpc)
        .build_server(has_grpc)
        .file_descriptor_set_path(PathBuf::from(std::env::var("OUT_DIR")?).join("descriptors.bin"))
        // `-o json` prints these messages as they are.
        .message_attribute(".bulkhead.admin", "#[derive(serde::Serialize, serde::Deserialize)]")
        .enum_attribute(".bulkhead.admin", "#[derive(serde::Serialize, serde::Deserialize)]")
        .message_attribute(
            ".bulkhead.insight",
            r#"#[derive(serde::Serialize, serde::Deserialize)] #[serde(rename_all = "camelCase")]"#,
        )
        .compile_with_config(
            config,
            &[
                "bulkhead/worker/v1/worker.proto",
                "bulkhead/relay/v1/relay.proto",
                "bulkhead/admin/v1/admin.proto",
                "bulkhead/provider/v1/provider.proto",
            ],
            &["."],
        )?;
    println!("cargo::rerun-if-changed=bulkhead");
    Ok(())
}
