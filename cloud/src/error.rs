//! Flags or files that cannot be used.

use std::path::PathBuf;

use bulkhead_serve::tls::TlsError;
use bulkhead_support::error::one_line;
use bulkhead_support::files::FileError;

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error("cannot use --cloud-config {path}: {source}")]
    Config { path: PathBuf, source: FileError },
    #[error("--cloud-provider=static needs --cloud-config")]
    NoConfig,
    #[error("cannot use --cloud-provider: {0}")]
    MalformedUrl(#[from] http::uri::InvalidUri),
    #[error("cannot use --cloud-provider: the URL has no host")]
    NoHost,
    #[error(
        "cannot use --cloud-provider: http:// is for a provider on loopback; use https://, or --insecure"
    )]
    PlainText,
    #[error("an https:// provider needs --cloud-provider-ca-file")]
    NoCa,
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error("--cloud-provider must be the URL of the provider to check")]
    NoUrlToCheck,
    #[error("the provider has routes: give an unused range as --route-cidr")]
    NoRouteCidr,
    #[error("--node-name or NODE_NAME is required")]
    NoNodeName,
    #[error("--metadata-url is required, unless --use-instance-metadata=false")]
    NoMetadataUrl,
    #[error("--use-instance-metadata=false needs --cloud-provider")]
    NoProvider,
    #[error("cannot use --metadata-url: {}", one_line(.0))]
    MetadataClient(#[source] reqwest::Error),
}
