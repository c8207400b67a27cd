//! An etcd cluster on loopback.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::api::http_get;
use crate::port::Port;
use crate::process::Process;

pub struct Etcd {
    members: Vec<Member>,
}

pub struct Member {
    pub process: Process,
    data: PathBuf,
    client: Port,
    _peer: Port,
}

impl Member {
    pub fn address(&self) -> SocketAddr {
        self.client.address()
    }
}

impl Etcd {
    pub async fn start(program: &Path, name: &str, size: usize, data: &Path, logs: &Path) -> Result<Self> {
        ensure!(size > 0, "etcd needs at least one member");
        let seats = (0..size)
            .map(|index| Ok((format!("{name}-{index}"), Port::reserve()?, Port::reserve()?)))
            .collect::<Result<Vec<_>>>()?;
        let peers: Vec<_> =
            seats.iter().map(|(name, _, peer)| format!("{name}={}", peer.http_url())).collect();
        let mut members = Vec::new();
        for (name, client, peer) in seats {
            let data = data.join(&name);
            let mut args = vec![
                format!("--name={name}"),
                format!("--data-dir={}", data.display()),
                format!("--listen-client-urls={}", client.http_url()),
                format!("--advertise-client-urls={}", client.http_url()),
                format!("--listen-peer-urls={}", peer.http_url()),
                format!("--initial-advertise-peer-urls={}", peer.http_url()),
                format!("--initial-cluster={}", peers.join(",")),
                format!("--quota-backend-bytes={}", 8u64 << 30),
            ];
            // The data must survive a killed process, not a power cut.
            args.extend(["--unsafe-no-fsync", "--logger=zap", "--log-level=warn"].map(String::from));
            let process = Process::spawn(&name, program, args, logs)?;
            members.push(Member { process, data, client, _peer: peer });
        }
        let etcd = Self { members };
        etcd.heal().await?;
        Ok(etcd)
    }

    pub fn members(&self) -> &[Member] {
        &self.members
    }

    pub fn urls(&self) -> Vec<String> {
        self.members.iter().map(|member| member.client.http_url()).collect()
    }

    pub fn kill(&self) {
        self.members.iter().for_each(|member| member.process.kill());
    }

    /// Starts or resumes every member, and waits until all are healthy.
    pub async fn heal(&self) -> Result<()> {
        self.members.iter().try_for_each(|member| member.process.start())?;
        for member in &self.members {
            let url = format!("{}/health", member.client.http_url());
            member.process.until_ready(|| async { http_get(&url).await.map(drop) }).await?;
        }
        Ok(())
    }

    /// Copies the first member's data, as of one instant, into the new directory `backup`.
    pub async fn back_up(&self, backup: &Path) -> Result<()> {
        let Member { process, data, .. } = &self.members[0];
        process.pause()?;
        let copied = copy_directory(data, backup).await;
        process.resume().and(copied)
    }

    /// Brings a cluster of one member back as it was in `backup`.
    pub async fn restore(&self, backup: &Path) -> Result<()> {
        self.kill();
        std::fs::remove_dir_all(&self.members[0].data)?;
        copy_directory(backup, &self.members[0].data).await?;
        self.heal().await
    }

    /// Kills every member and brings the cluster back empty, at the same addresses.
    pub async fn wipe(&self) -> Result<()> {
        self.kill();
        self.members.iter().try_for_each(|member| std::fs::remove_dir_all(&member.data))?;
        self.heal().await
    }
}

async fn copy_directory(from: &Path, to: &Path) -> Result<()> {
    let status = tokio::process::Command::new("cp").arg("-Rp").args([from, to]).status().await?;
    ensure!(status.success(), "cannot copy {} to {}", from.display(), to.display());
    Ok(())
}
