//! Certificates and keys, from files that may be replaced at any time.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bulkhead_support::files::read_text;
use parking_lot::Mutex;
use rustls::RootCertStore;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};

use super::{BadPair, TlsError};

pub fn provider() -> CryptoProvider {
    rustls::crypto::aws_lc_rs::default_provider()
}

fn read(path: &Path) -> Result<String, TlsError> {
    read_text(path).map_err(|source| TlsError::Read { path: path.to_owned(), source })
}

fn certificates(pem: &str) -> Option<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_slice_iter(pem.as_bytes())
        .collect::<Result<Vec<_>, _>>()
        .ok()
        .filter(|all| !all.is_empty())
}

pub fn roots_from_pem(pem: &str) -> Option<Arc<RootCertStore>> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates(pem)?);
    (!roots.is_empty()).then(|| roots.into())
}

pub fn roots(path: &Path) -> Result<Arc<RootCertStore>, TlsError> {
    roots_from_pem(&read(path)?).ok_or_else(|| TlsError::NoRoots(path.to_owned()))
}

/// The files of a certificate and its key.
#[derive(Clone, Debug)]
pub struct Identity {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Identity {
    /// `flags` names the two, for when only one is given.
    pub fn from_flags(
        certificate: &Option<PathBuf>,
        key: &Option<PathBuf>,
        flags: &'static str,
    ) -> Result<Option<Self>, TlsError> {
        match (certificate.clone(), key.clone()) {
            (Some(certificate), Some(key)) => Ok(Some(Self { certificate, key })),
            (None, None) => Ok(None),
            _ => Err(TlsError::Unpaired(flags)),
        }
    }

    pub fn files(&self) -> [PathBuf; 2] {
        [self.certificate.clone(), self.key.clone()]
    }

    pub fn read(&self) -> Result<Arc<SingleCertAndKey>, TlsError> {
        let unusable =
            |source| TlsError::Pair { certificate: self.certificate.clone(), key: self.key.clone(), source };
        Self::from_pem(&read(&self.certificate)?, &read(&self.key)?).map_err(unusable)
    }

    pub fn from_pem(chain: &str, key: &str) -> Result<Arc<SingleCertAndKey>, BadPair> {
        let chain = certificates(chain).ok_or(BadPair::NoCertificate)?;
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).map_err(|_| BadPair::NoKey)?;
        let pair = CertifiedKey::from_der(chain, key, &provider()).map_err(|error| match error {
            rustls::Error::InvalidCertificate(_) => BadPair::Malformed,
            _ => BadPair::Mismatch,
        })?;
        Ok(Arc::new(pair.into()))
    }
}

type Build<T> = Box<dyn Fn() -> Result<Arc<T>, TlsError> + Send + Sync>;

/// A value that is built from files, and again whenever it is asked for after they have changed.
pub struct Reloading<T: ?Sized> {
    files: Vec<PathBuf>,
    build: Build<T>,
    last: Mutex<(Vec<Option<String>>, Arc<T>)>,
}

impl<T: ?Sized> Reloading<T> {
    pub fn new(
        files: impl IntoIterator<Item = PathBuf>,
        build: impl Fn() -> Result<Arc<T>, TlsError> + Send + Sync + 'static,
    ) -> Result<Self, TlsError> {
        let files: Vec<_> = files.into_iter().collect();
        let last = Mutex::new((contents(&files), build()?));
        Ok(Self { files, build: Box::new(build), last })
    }

    /// Files are not replaced all at once, so a set that does not fit leaves the last good one in use.
    pub fn current(&self) -> Arc<T> {
        let (now, mut last) = (contents(&self.files), self.last.lock());
        if last.0 != now {
            last.0 = now;
            match (self.build)() {
                Ok(value) => last.1 = value,
                Err(problem) => tracing::warn!("{problem}; keeping the earlier certificates"),
            }
        }
        last.1.clone()
    }
}

fn contents(files: &[PathBuf]) -> Vec<Option<String>> {
    files.iter().map(|file| read_text(file).ok()).collect()
}
