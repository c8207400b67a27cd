//! Issues and renews a fleet's certificates, and their authorities, in Secrets that the fleet's pods mount.

mod args;
mod authorities;
mod holder;
mod secrets;
mod span;
#[cfg(test)]
mod tests;

use std::time::Duration;

use bulkhead_serve::cluster::{self, ConnectError};
use bulkhead_support::error::one_line;
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

pub use self::args::Args;
use self::args::Realm;
use self::authorities::{Authorities, Unusable};
use self::secrets::{Secrets, StoreError};

const LONGEST_PERIOD: Duration = Duration::from_secs(20);
const RETRY: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("--authority-lifetime must be at least twice --lifetime")]
    ShortAuthority,
    #[error(transparent)]
    Connect(#[from] ConnectError),
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("the Secret {secret} holds no usable authority, and is left as it is")]
    Authority { secret: String, source: Unusable },
    #[error("cannot make a certificate")]
    Issue(#[from] rcgen::Error),
}

pub async fn run(args: Args, shutdown: CancellationToken) -> Result<(), Error> {
    if args.authority_lifetime / 2 < args.lifetime {
        return Err(Error::ShortAuthority);
    }
    let secrets = Secrets::new(cluster::connect(args.kubeconfig.as_deref(), None).await?, &args.namespace);
    let work = async {
        loop {
            let mut pause = LONGEST_PERIOD;
            for &realm in &args.authorities {
                if let Err(failure) = tend(realm, &args, &secrets).await {
                    tracing::warn!("{}", one_line(&failure));
                    pause = RETRY;
                }
            }
            tokio::time::sleep(pause.min(args.lifetime / 20)).await;
        }
    };
    shutdown.run_until_cancelled(work).await;
    Ok(())
}

/// The authorities are stored before anything is signed with them.
async fn tend(realm: Realm, args: &Args, secrets: &Secrets) -> Result<(), Failure> {
    let (name, now) = (realm.secret(&args.prefix), Timestamp::now().as_second());
    let stored = secrets.read(&name).await?;
    let source = match stored.files.is_empty() {
        true => secrets.read(&realm.first_secret(&args.prefix)).await?,
        false => stored.clone(),
    };
    let unusable = |cause| Failure::Authority { secret: source.name.clone(), source: cause };
    let mut authorities = Authorities::from_files(&source.files).map_err(unusable)?;
    authorities.renew(now, args.authority_lifetime)?;
    secrets.write(&stored, authorities.files()).await?;
    for holder in realm.holders(&args.prefix, &args.namespace) {
        let stored = secrets.read(&holder.secret).await?;
        secrets.write(&stored, holder.renew(&stored.files, &authorities, now, args.lifetime)?).await?;
    }
    Ok(())
}
