//! The cluster's certificates and keys.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, ExtendedKeyUsagePurpose,
    IsCa, KeyPair, KeyUsagePurpose,
};
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio_rustls::TlsAcceptor;

pub(crate) const FRONT_PROXY_USER: &str = "front-proxy-client";

type Authority = CertifiedIssuer<'static, KeyPair>;

/// Files named as kubeadm names them: `ca`, `apiserver`, `front-proxy-ca` and `front-proxy-client`
/// (each `.crt` and `.key`), `sa.key` and `sa.pub`.
pub struct Pki {
    dir: PathBuf,
    ca: Authority,
    ca_pem: String,
    loopback: TlsAcceptor,
}

impl Pki {
    pub fn generate(dir: PathBuf) -> Result<Self> {
        fs::create_dir_all(&dir)?;
        let ca = authority(&dir, "ca")?;
        let mut serving = params("kube-apiserver", &["127.0.0.1", "localhost", "kubernetes.default.svc"])?;
        serving.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let (certificate, key) = issue(&dir, "apiserver", &serving, &ca)?;

        let mut client = params(FRONT_PROXY_USER, &[])?;
        client.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        issue(&dir, "front-proxy-client", &client, &authority(&dir, "front-proxy-ca")?)?;

        let accounts = KeyPair::generate_rsa_for(&rcgen::PKCS_RSA_SHA256, rcgen::RsaKeySize::_2048)?;
        fs::write(dir.join("sa.key"), accounts.serialize_pem())?;
        fs::write(dir.join("sa.pub"), accounts.public_key_pem())?;

        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let key = PrivatePkcs8KeyDer::from(key.serialize_der());
        let mut config = rustls::ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![certificate.der().clone()], key.into())?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(Self { dir, ca_pem: ca.pem(), ca, loopback: Arc::new(config).into() })
    }

    /// Writes `<name>.crt` and `<name>.key`, with which the apiserver takes a client for `user`.
    pub fn issue_client(&self, name: &str, user: &str) -> Result<()> {
        let mut client = params(user, &[])?;
        client.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        issue(&self.dir, name, &client, &self.ca).map(drop)
    }

    /// The path of one of the files, ready to be put in a flag.
    pub fn file(&self, name: &str) -> String {
        self.dir.join(name).display().to_string()
    }

    pub fn ca_pem(&self) -> &str {
        &self.ca_pem
    }

    /// Lets a server on 127.0.0.1 be trusted by whoever trusts the cluster's CA.
    pub fn loopback_tls(&self) -> TlsAcceptor {
        self.loopback.clone()
    }
}

fn params(common_name: &str, hosts: &[&str]) -> Result<CertificateParams> {
    let mut params = CertificateParams::new(hosts.iter().map(|&host| host.to_owned()).collect::<Vec<_>>())?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    Ok(params)
}

fn authority(dir: &Path, name: &str) -> Result<Authority> {
    let mut params = params(&format!("bulkhead-testbed-{name}"), &[])?;
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages.push(KeyUsagePurpose::KeyCertSign);
    let authority = Authority::self_signed(params, KeyPair::generate()?)?;
    save(dir, name, &authority.pem(), authority.key())?;
    Ok(authority)
}

fn issue(
    dir: &Path,
    name: &str,
    params: &CertificateParams,
    authority: &Authority,
) -> Result<(rcgen::Certificate, KeyPair)> {
    let key = KeyPair::generate()?;
    let certificate = params.signed_by(&key, authority)?;
    save(dir, name, &certificate.pem(), &key)?;
    Ok((certificate, key))
}

fn save(dir: &Path, name: &str, certificate: &str, key: &KeyPair) -> Result<()> {
    fs::write(dir.join(format!("{name}.crt")), certificate)?;
    Ok(fs::write(dir.join(format!("{name}.key")), key.serialize_pem())?)
}
