//! The CA bundle and the signing key, read and checked at start-up.

use std::io::Read;
use std::sync::Arc;

use pem::Pem;

use super::signing_key::SigningKey;

/// All that a ConfigMap or Secret can hold.
const LARGEST_FILE: u64 = 1 << 20;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct AccountFlags {
    /// The CA bundle (PEM) for kube-root-ca.crt and token Secrets [default: the kubeconfig's]
    #[arg(long = "root-ca-file", value_name = "FILE", value_parser = certificates)]
    pub(super) given_root_ca: Option<String>,

    /// The RSA or ECDSA key (PEM) that signs the tokens in Secrets. Without it none are issued
    #[arg(long = "service-account-private-key-file", value_name = "FILE", value_parser = signing_key)]
    pub(super) signing_key: Option<Arc<SigningKey>>,

    /// The CA bundle by which this worker knows the apiserver.
    #[arg(skip)]
    pub own_root_ca: String,
}

impl AccountFlags {
    pub(super) fn root_ca(&self) -> &str {
        self.given_root_ca.as_deref().unwrap_or(&self.own_root_ca)
    }

    pub fn missing_key(&self) -> Option<&'static str> {
        self.signing_key.is_none().then_some("--service-account-private-key-file")
    }
}

fn certificates(path: &str) -> Result<String, String> {
    let (text, blocks) = read_pem(path)?;
    if !blocks.iter().any(|block| block.tag() == "CERTIFICATE") {
        return Err("it holds no PEM certificate".to_owned());
    }
    if blocks.iter().any(|block| block.tag().ends_with("PRIVATE KEY")) {
        return Err("it holds a private key, which would be published in every namespace".to_owned());
    }
    Ok(text)
}

fn signing_key(path: &str) -> Result<Arc<SigningKey>, String> {
    let key = read_pem(path)?.1.iter().find_map(SigningKey::from_pem).map(Arc::new);
    let expected = "it holds no unencrypted PEM private key: RSA of 2048 to 8192 bits, or ECDSA on P-256, P-384 or P-521";
    key.ok_or_else(|| expected.to_owned())
}

fn read_pem(path: &str) -> Result<(String, Vec<Pem>), String> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
    if read.map_err(|error| error.to_string())? as u64 > LARGEST_FILE {
        return Err("it is larger than 1 MiB".to_owned());
    }
    let text = String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned();
    // The parser's own message may quote a part of a key.
    let blocks = pem::parse_many(&text).map_err(|_| "it is not well-formed PEM")?;
    Ok((text, blocks))
}
