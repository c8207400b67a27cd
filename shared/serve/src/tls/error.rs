//! Why certificates, or the flags that name them, cannot be used.

use std::path::PathBuf;

use bulkhead_support::files::FileError;

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("{0} must be given together")]
    Unpaired(&'static str),
    #[error("cannot use {path}: {source}")]
    Read { path: PathBuf, source: FileError },
    #[error("cannot use {0}: it holds no PEM certificate")]
    NoRoots(PathBuf),
    #[error("cannot use {certificate} with {key}: {source}")]
    Pair { certificate: PathBuf, key: PathBuf, source: BadPair },
    #[error("cannot use --cert-dir {dir}: {source}")]
    CertDir { dir: PathBuf, source: std::io::Error },
    #[error(transparent)]
    SelfSign(std::io::Error),
    #[error(transparent)]
    SelfSigned(BadPair),
    #[error("--tls-cipher-suites has {0:?}, which is no IANA name")]
    UnknownSuite(String),
    #[error(transparent)]
    Verifier(#[from] rustls::server::VerifierBuilderError),
    #[error(transparent)]
    Versions(#[from] rustls::Error),
    #[error("--insecure and the --grpc-*-file flags exclude each other")]
    InsecureWithFiles,
    #[error(
        "gRPC is mutual TLS: give --grpc-cert-file, --grpc-key-file and --grpc-ca-file, or else --insecure"
    )]
    NoGrpcFiles,
    #[error("{0} asks for TLS, which --insecure turns off")]
    InsecureWithHttps(String),
}

/// The parsers' own messages are left out, since they may quote a part of a key.
#[derive(Debug, thiserror::Error)]
pub enum BadPair {
    #[error("there is no PEM certificate")]
    NoCertificate,
    #[error("there is no unencrypted PEM private key")]
    NoKey,
    #[error("the certificate is malformed, or is not of X.509 version 3")]
    Malformed,
    #[error("the key is not the certificate's, or is of an unsupported type")]
    Mismatch,
}
