//! Finds etcd and the Kubernetes programs.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use crate::download::Package;

const CHANNEL: &str = "https://conda.anaconda.org/conda-forge/linux-64";

/// The releases that `TESTBED_KUBERNETES` can name, with the file and checksum of their server and their client. The first is
/// the default. Another release's kubectl may not read what the apiserver accepts.
#[rustfmt::skip]
const RELEASES: [(&str, [&str; 2], [&str; 2]); 3] = [
    ("1.34", ["kubernetes-server-1.34.3-h6950dcc_0.conda", "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907"], ["kubernetes-client-1.34.3-h6950dcc_0.conda", "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e"]),
    ("1.33", ["kubernetes-server-1.33.4-hc050d84_0.conda", "a961963d4f91b4763933e3ca79fe67572a9a3a3826b1dfea4e159d0aca2f4cb9"], ["kubernetes-client-1.33.4-hc050d84_0.conda", "70e226ee1a834aa3d9d7010cdeebc5f51f52b0c370fb34e62a8ff1c8b4af32a1"]),
    ("1.32", ["kubernetes-server-1.32.3-h6d84b8b_0.conda", "2eef4c59ad4505b7b42c3e5aff72bb62fffa1d1c58f8ed8c90a339ff5f58cf6d"], ["kubernetes-client-1.32.3-h6d84b8b_0.conda", "387729132844fb0c71fce73adeb1502a05d52b1ec94299d3794b7d842e96cc0c"]),
];
const ETCD: Package = Package {
    file: "etcd-3.4.16-ha8f183a_0.tar.bz2",
    sha256: "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
    programs: &["etcd"],
};

#[derive(Clone, Debug)]
pub struct Binaries {
    pub etcd: PathBuf,
    pub apiserver: PathBuf,
    pub controller_manager: PathBuf,
    pub scheduler: PathBuf,
    pub kubectl: PathBuf,
}

impl Binaries {
    /// The 34 of the apiserver's 1.34.
    pub fn kubernetes_minor(&self) -> Result<u32> {
        let output = std::process::Command::new(&self.apiserver).arg("--version").output()?;
        let version = String::from_utf8(output.stdout)?;
        let minor = version.split('.').nth(1).and_then(|minor| minor.parse().ok());
        minor.with_context(|| format!("cannot read the apiserver's version from {version:?}"))
    }

    /// Takes each program from `KUBEBUILDER_ASSETS`, else from `PATH`, else from the user's cache,
    /// downloading it there first if need be.
    pub async fn find() -> Result<Self> {
        let (dirs, [server, client]) = (search_path()?, kubernetes_packages()?);
        // Many machines have some kubectl. One that came without an apiserver may be of any version.
        let kubectl_dirs = if installed(&dirs, "kube-apiserver").is_some() { &dirs[..] } else { &[] };
        Ok(Self {
            etcd: obtain(&dirs, "etcd", &ETCD).await?,
            apiserver: obtain(&dirs, "kube-apiserver", &server).await?,
            controller_manager: obtain(&dirs, "kube-controller-manager", &server).await?,
            scheduler: obtain(&dirs, "kube-scheduler", &server).await?,
            kubectl: obtain(kubectl_dirs, "kubectl", &client).await?,
        })
    }
}

fn kubernetes_packages() -> Result<[Package; 2]> {
    let wanted = env::var("TESTBED_KUBERNETES").unwrap_or_default();
    let found = RELEASES.into_iter().find(|(release, ..)| wanted.is_empty() || wanted == *release);
    let known = || RELEASES.map(|(release, ..)| release).join(", ");
    let (_, server, client) =
        found.with_context(|| format!("TESTBED_KUBERNETES must be one of {}", known()))?;
    let package = |[file, sha256]: [&'static str; 2], programs| Package { file, sha256, programs };
    Ok([
        package(server, &["kube-apiserver", "kube-controller-manager", "kube-scheduler"]),
        package(client, &["kubectl"]),
    ])
}

/// Finds one more program as [`Binaries::find`] does.
pub(crate) async fn find_one(program: &str, package: &Package) -> Result<PathBuf> {
    obtain(&search_path()?, program, package).await
}

fn search_path() -> Result<Vec<PathBuf>> {
    let mut dirs = Vec::new();
    if let Some(assets) = env::var_os("KUBEBUILDER_ASSETS").filter(|value| !value.is_empty()) {
        let assets = PathBuf::from(assets);
        ensure!(assets.is_dir(), "KUBEBUILDER_ASSETS is not a directory: {}", assets.display());
        dirs.push(assets);
    }
    dirs.extend(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
    Ok(dirs)
}

fn installed(dirs: &[PathBuf], program: &str) -> Option<PathBuf> {
    dirs.iter().map(|dir| dir.join(program)).find(|path| path.is_file())
}

async fn obtain(dirs: &[PathBuf], program: &str, package: &Package) -> Result<PathBuf> {
    if let Some(path) = installed(dirs, program) {
        return Ok(std::path::absolute(path)?);
    }
    ensure!(
        (env::consts::OS, env::consts::ARCH) == ("linux", "x86_64"),
        "{program} is missing and is only downloaded for x86-64 Linux: put etcd and Kubernetes 1.34's \
         kube-apiserver, kube-controller-manager, kube-scheduler and kubectl on PATH or in KUBEBUILDER_ASSETS"
    );
    let cache = dirs::cache_dir().context("no cache directory: set HOME or XDG_CACHE_HOME")?;
    let dir = package.fetch(CHANNEL, &cache.join("bulkhead")).await;
    Ok(dir.with_context(|| format!("{program} is not on PATH or in KUBEBUILDER_ASSETS"))?.join(program))
}
