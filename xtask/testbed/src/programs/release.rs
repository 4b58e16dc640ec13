//! Installing from a maker's release, checked against the checksum published beside it.

use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::{self, Cursor, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use flate2::read::GzDecoder;
use ring::digest::{SHA256, digest};
use ureq::{Agent, Proxy};

use super::cache::progress;
use crate::wait::TIMEOUT;

const PROGRESS_STEP: u64 = 16 << 20;

#[derive(Clone, Copy, Debug)]
pub(super) enum Packing {
    Bare,
    TarGz,
    Zip,
}

/// One executable in a release.
#[derive(Debug)]
pub(super) struct Download {
    pub url: String,
    /// The address of a lone SHA-256, or of a list as `sha256sum` prints it.
    pub checksums: String,
    pub packing: Packing,
    /// Where it goes under the prefix. An archive's member has the same file name.
    pub target: String,
}

pub(super) fn agent(proxy: Option<Proxy>) -> Agent {
    Agent::config_builder()
        .tls_config(crate::tls::builder().build())
        .proxy(proxy)
        .timeout_connect(Some(TIMEOUT))
        .timeout_per_read(Some(TIMEOUT))
        .build()
        .new_agent()
}

impl Download {
    pub fn install(&self, agent: &Agent, prefix: &Path) -> Result<()> {
        let name = file_name(&self.url);
        let list = String::from_utf8(fetch(agent, &self.checksums)?)?;
        let published = checksum_of(name, &list)
            .with_context(|| format!("{} has no checksum for {name}", self.checksums))?;
        let bytes = fetch(agent, &self.url)?;
        let actual = sha256(&bytes);
        ensure!(
            actual.eq_ignore_ascii_case(published),
            "{} has the checksum {actual}, but its makers published {published}",
            self.url
        );
        self.unpack(&bytes, &prefix.join(&self.target))
            .with_context(|| format!("failed to unpack {name}"))
    }

    /// Takes the one member by name, so that no path in an archive decides where a file goes.
    fn unpack(&self, mut bytes: &[u8], target: &Path) -> Result<()> {
        let wanted = file_name(&self.target);
        // A provider's name may end in its protocol version, as in `_x5`.
        let is_wanted = |member: &str| file_name(member).split("_x").next() == Some(wanted);
        match self.packing {
            Packing::Bare => return write_executable(&mut bytes, target),
            Packing::TarGz => {
                for member in tar::Archive::new(GzDecoder::new(bytes)).entries()? {
                    let mut member = member?;
                    let is_file = member.header().entry_type().is_file();
                    if is_file && is_wanted(&member.path()?.to_string_lossy()) {
                        return write_executable(&mut member, target);
                    }
                }
            }
            Packing::Zip => {
                let mut archive = zip::ZipArchive::new(Cursor::new(bytes))?;
                for index in 0..archive.len() {
                    let mut member = archive.by_index(index)?;
                    if is_wanted(&String::from_utf8_lossy(member.name_raw())) {
                        return write_executable(&mut member, target);
                    }
                }
            }
        }
        bail!("it holds no {wanted}")
    }
}

fn fetch(agent: &Agent, url: &str) -> Result<Vec<u8>> {
    let failed = || format!("failed to download {url}");
    let body = agent.get(url).call().with_context(failed)?.into_body();
    let total = body.content_length().map(|length| format!(" of {}", length >> 20));
    let total = total.unwrap_or_default();
    let mut reader = body.into_reader();
    let mut bytes = Vec::new();
    loop {
        let read = reader.by_ref().take(PROGRESS_STEP).read_to_end(&mut bytes);
        if (read.with_context(failed)? as u64) < PROGRESS_STEP {
            return Ok(bytes);
        }
        progress(&format!("  {}: {}{total} MiB", file_name(url), bytes.len() >> 20));
    }
}

fn checksum_of<'a>(name: &str, list: &'a str) -> Option<&'a str> {
    list.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        let checksum = words.next()?;
        let listed = words.next().map(|word| file_name(word.trim_start_matches('*')));
        listed.is_none_or(|listed| listed == name).then_some(checksum)
    })
}

fn sha256(bytes: &[u8]) -> String {
    digest(&SHA256, bytes).as_ref().iter().fold(String::new(), |mut hex, byte| {
        let _ = write!(hex, "{byte:02x}");
        hex
    })
}

fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

fn write_executable(content: &mut impl Read, target: &Path) -> Result<()> {
    fs::create_dir_all(target.parent().context("the target has no directory")?)?;
    let mut file = File::options().write(true).create_new(true).mode(0o755).open(target)?;
    io::copy(content, &mut file)?;
    Ok(file.sync_all()?)
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;
    use std::os::unix::fs::PermissionsExt;
    use std::thread;

    use flate2::write::GzEncoder;

    use super::*;

    /// Answers one request on loopback, and returns the address to ask.
    fn serve(name: &str, body: Vec<u8>) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/{name}", listener.local_addr().unwrap());
        thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
            write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", body.len()).unwrap();
            stream.write_all(&body).unwrap();
        });
        url
    }

    /// Installs `asset`, and returns the content of the executable that results.
    fn install(packing: Packing, asset: Vec<u8>, checksums: &str) -> Result<String> {
        let prefix = tempfile::tempdir()?;
        let checksums = checksums.replace("SUM", &sha256(&asset));
        let download = Download {
            url: serve("asset", asset),
            checksums: serve("checksums", checksums.into_bytes()),
            packing,
            target: "bin/tool".to_owned(),
        };
        let installed = download.install(&agent(None), prefix.path());
        let tool = prefix.path().join("bin/tool");
        assert_eq!(tool.exists(), installed.is_ok());
        installed?;
        assert_ne!(tool.metadata()?.permissions().mode() & 0o100, 0);
        Ok(fs::read_to_string(tool)?)
    }

    /// Each member holds its own name.
    fn tar_gz(members: &[&str]) -> Vec<u8> {
        let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), flate2::Compression::fast()));
        for name in members {
            let mut header = tar::Header::new_gnu();
            header.set_size(name.len() as u64);
            tar.append_data(&mut header, name, name.as_bytes()).unwrap();
        }
        tar.into_inner().unwrap().finish().unwrap()
    }

    #[test]
    fn installs_a_bare_program_with_a_lone_checksum() {
        let checksum = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
        assert_eq!(install(Packing::Bare, b"abc".into(), checksum).unwrap(), "abc");
    }

    #[test]
    fn takes_only_the_program_from_a_tarball() {
        let asset = tar_gz(&["v1/toolctl", "v1/tool"]);
        let installed = install(Packing::TarGz, asset, "00  other\nSUM  asset\n");
        assert_eq!(installed.unwrap(), "v1/tool");
    }

    #[test]
    fn takes_a_provider_from_a_zip() {
        let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
        for name in ["LICENSE", "tool_x5"] {
            zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
            zip.write_all(name.as_bytes()).unwrap();
        }
        let asset = zip.finish().unwrap().into_inner();
        assert_eq!(install(Packing::Zip, asset, "SUM *asset").unwrap(), "tool_x5");
    }

    #[test]
    fn installs_nothing_that_is_unverified_or_incomplete() {
        for (members, checksums, complaint) in [
            (["tool"], "00  asset", "its makers published 00"),
            (["tool"], "SUM  other", "no checksum for asset"),
            (["README"], "SUM  asset", "holds no tool"),
        ] {
            let error = install(Packing::TarGz, tar_gz(&members), checksums).unwrap_err();
            assert!(format!("{error:#}").contains(complaint), "{error:#}");
        }
    }
}
