//! Runs Jaeger and its OTLP bridge without a cluster, for `tools/real-node`. Prints the address of its pages.

use anyhow::{Context, Result, bail};
use bulkhead_testbed::Jaeger;

#[tokio::main]
async fn main() -> Result<()> {
    let [_, otlp, logs] = &std::env::args().collect::<Vec<_>>()[..] else {
        bail!("usage: jaeger OTLP_ADDRESS LOG_DIRECTORY");
    };
    let otlp = otlp.parse().with_context(|| format!("{otlp:?} is not IP:PORT"))?;
    let jaeger = Jaeger::start(otlp, logs.as_ref()).await?;
    println!("{}", jaeger.url());
    Ok(tokio::signal::ctrl_c().await?)
}
