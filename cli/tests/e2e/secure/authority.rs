//! Certificate authorities for tests.

use std::path::{Path, PathBuf};

use rcgen::{BasicConstraints, CertificateParams, DistinguishedName, DnType, IsCa, Issuer, KeyPair};

use crate::harness::*;

pub struct Authority {
    dir: PathBuf,
    issuer: Issuer<'static, KeyPair>,
}

fn params(name: &str) -> Result<CertificateParams> {
    let mut params = CertificateParams::new(["127.0.0.1".to_owned()])?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    Ok(params)
}

impl Authority {
    /// Writes `ca.crt` in `dir`, over any earlier one.
    pub fn new(dir: &Path) -> Result<Self> {
        let (key, mut params) = (KeyPair::generate()?, params("ca")?);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        std::fs::create_dir_all(dir)?;
        std::fs::write(dir.join("ca.crt"), params.self_signed(&key)?.pem())?;
        Ok(Self { dir: dir.to_owned(), issuer: Issuer::new(params, key) })
    }

    pub fn file(&self, name: &str) -> String {
        self.dir.join(name).display().to_string()
    }

    /// Writes a certificate and its key into one file, and returns its path.
    pub fn issue(&self, name: &str, until_year: i32) -> Result<String> {
        let (key, mut params) = (KeyPair::generate()?, params(name)?);
        params.not_after = rcgen::date_time_ymd(until_year, 1, 1);
        let path = self.file(&format!("{name}-{until_year}.pem"));
        std::fs::write(&path, params.signed_by(&key, &self.issuer)?.pem() + &key.serialize_pem())?;
        Ok(path)
    }

    /// The flags that show `identity` and trust this authority.
    pub fn grpc_flags(&self, identity: &str) -> String {
        format!(
            "--grpc-cert-file={identity} --grpc-key-file={identity} --grpc-ca-file={}",
            self.file("ca.crt")
        )
    }
}
