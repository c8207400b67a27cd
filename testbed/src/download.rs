//! Downloads a pinned conda package into a cache, once.

use std::fs::{self, File};
use std::io::{BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use aws_lc_rs::digest;
use indicatif::{ProgressBar, ProgressStyle};
use tokio::task::spawn_blocking;

pub(crate) struct Package {
    pub file: &'static str,
    pub sha256: &'static str,
    /// What to keep of its `bin` directory.
    pub programs: &'static [&'static str],
}

impl Package {
    /// Returns the directory with its programs. That directory is either complete or absent.
    pub async fn fetch(&self, channel: &str, cache: &Path) -> Result<PathBuf> {
        let name = self.file.trim_end_matches(".conda").trim_end_matches(".tar.bz2");
        let home = cache.join(name);
        let is_complete = || self.programs.iter().all(|program| home.join(program).is_file());
        if is_complete() {
            return Ok(home);
        }
        fs::create_dir_all(cache).with_context(|| format!("cannot create {}", cache.display()))?;
        let lock = File::create(cache.join(format!("{name}.lock")))?;
        let _lock = spawn_blocking(move || lock.lock().map(|()| lock)).await??;
        if is_complete() {
            return Ok(home);
        }

        // A fixed name, so that the next attempt clears what an interrupted one left.
        let staging = cache.join(format!("{name}.partial"));
        let _ = fs::remove_dir_all(&staging);
        fs::create_dir_all(staging.join("keep"))?;
        let archive = staging.join(self.file);
        let url = format!("{channel}/{}", self.file);
        eprintln!("Downloading {name} into {}", cache.display());
        self.download(&url, &archive).await.with_context(|| format!("cannot download {url}"))?;

        let spinner = ProgressBar::new_spinner().with_message(format!("Unpacking {name}"));
        spinner.enable_steady_tick(Duration::from_millis(100));
        let (programs, keep) = (self.programs, staging.join("keep"));
        spawn_blocking(move || unpack(&archive, programs, &keep))
            .await?
            .with_context(|| format!("cannot unpack {}", self.file))?;
        spinner.finish_and_clear();
        for program in self.programs {
            ensure!(staging.join("keep").join(program).is_file(), "{} lacks {program}", self.file);
        }
        let _ = fs::remove_dir_all(&home);
        fs::rename(staging.join("keep"), &home)?;
        fs::remove_dir_all(&staging)?;
        Ok(home)
    }

    async fn download(&self, url: &str, to: &Path) -> Result<()> {
        let stall = Duration::from_secs(60);
        let client = reqwest::Client::builder().connect_timeout(stall).read_timeout(stall).build()?;
        let mut response = client.get(url).send().await?.error_for_status()?;
        let bar = ProgressBar::new(response.content_length().unwrap_or(0))
            .with_style(ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes} {eta}")?);
        let mut file = File::create(to)?;
        let mut hash = digest::Context::new(&digest::SHA256);
        while let Some(chunk) = response.chunk().await? {
            file.write_all(&chunk)?;
            hash.update(&chunk);
            bar.inc(chunk.len() as u64);
        }
        bar.finish_and_clear();
        let actual: String = hash.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
        ensure!(actual == self.sha256, "its SHA-256 is {actual}, not the pinned {}", self.sha256);
        Ok(())
    }
}

/// A package is a tar file, compressed either with bzip2, or with zstd and then stored in a zip file.
fn unpack(archive: &Path, programs: &[&str], to: &Path) -> Result<()> {
    let file = BufReader::new(File::open(archive)?);
    if archive.extension().is_some_and(|extension| extension == "bz2") {
        return copy_programs(&mut bzip2::bufread::MultiBzDecoder::new(file), programs, to);
    }
    let mut zip = zip::ZipArchive::new(file)?;
    let stem = archive.file_stem().unwrap_or_default().display();
    let contents = zip.by_name(&format!("pkg-{stem}.tar.zst"))?;
    copy_programs(&mut ruzstd::decoding::StreamingDecoder::new(contents)?, programs, to)
}

fn copy_programs(tar: &mut dyn Read, programs: &[&str], to: &Path) -> Result<()> {
    for entry in tar::Archive::new(tar).entries()? {
        let mut entry = entry?;
        let path = entry.path()?;
        if let Some(program) = programs.iter().find(|program| path == Path::new("bin").join(program)) {
            entry.unpack(to.join(program))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;
    use crate::Link;

    #[tokio::test]
    async fn a_package_with_the_wrong_checksum_is_refused_and_not_installed() {
        let server = Link::serve(|mut stream| async move {
            let _ = stream.read(&mut [0; 4096]).await;
            let _ = stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 4\r\n\r\nfake").await;
        })
        .unwrap();
        let cache = tempfile::tempdir().unwrap();
        let package = Package { file: "tool-1-0.conda", sha256: "00", programs: &["tool"] };
        let error = package.fetch(&format!("http://{}", server.address()), cache.path()).await.unwrap_err();
        assert!(format!("{error:#}").ends_with("not the pinned 00"), "{error:#}");
        assert!(!cache.path().join("tool-1-0").exists());
    }
}
