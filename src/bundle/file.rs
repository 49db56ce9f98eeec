//! The `.qnb` file, as `docs/formats.md` describes it: a header, a JSON manifest, the code that
//! the manifest points at, and a checksum of all three.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::{fmt, fs};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{Build, Bundle, Driver};
use crate::error::{Error, Result, bail, error};
use crate::output::replace;
use crate::signature::{self, DeviceTest, Signature};

/// As in PNG, these bytes change if the file passes through a text-mode transfer.
const MAGIC: &[u8; 8] = b"\x89QNB\r\n\x1a\n";
const VERSION: u32 = 2;
const HEADER_BYTES: usize = MAGIC.len() + size_of::<u32>() + 2 * size_of::<u64>();
const CHECKSUM_BYTES: usize = 32;

impl Bundle {
    /// Reads a `.qnb` file that this or any earlier release wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let bytes = fs::read(path).map_err(|cause| Error::io("read", path, cause))?;
        Self::from_bytes(&bytes).map_err(|error| error.about(format_args!("`{}`", path.display())))
    }

    /// As [`Self::load`], from the file's contents, such as `include_bytes!` gives.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let (manifest, code) = unwrap(bytes)?;
        let manifest: Manifest<Value> = serde_json::from_slice(manifest).map_err(malformed)?;
        if manifest.builds.is_empty() {
            return Err(damaged("it has no builds"));
        }
        let builds = manifest.builds.into_iter().map(|build| build.load(code));
        Ok(Self { builds: builds.collect::<Result<_>>()?, tuning: manifest.tuning })
    }

    /// Writes a `.qnb` file, whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        replace::write(path, &self.to_bytes()).map_err(|cause| Error::io("write", path, cause))
    }

    /// The contents of a `.qnb` file. Equal bundles give equal bytes.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut code = Vec::new();
        let builds = self.builds.iter().map(|build| StoredBuild::store(build, &mut code)).collect();
        let manifest = Manifest { tuning: self.tuning.clone(), builds };
        wrap(&serde_json::to_vec(&manifest).expect("every key is a string"), &code)
    }
}

/// Whether the bytes start as a bundle does.
pub fn is_bundle(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC)
}

fn damaged(cause: impl fmt::Display) -> Error {
    error!(Program, "the bundle is damaged: {cause}")
}

fn malformed(cause: serde_json::Error) -> Error {
    damaged(format!("its manifest is malformed: {cause}"))
}

fn check_version(found: u64, newest: u32) -> Result<()> {
    if found > newest.into() {
        bail!(
            Program,
            "the bundle has format version {found}, which is newer than this release's {newest}: \
             upgrade Quern, or build the bundle again"
        );
    }
    Ok(())
}

/// Adds the header and the checksum.
pub fn wrap(manifest: &[u8], code: &[u8]) -> Vec<u8> {
    let [manifest_length, code_length] =
        [manifest, code].map(|part| (part.len() as u64).to_le_bytes());
    let version = VERSION.to_le_bytes();
    let mut bytes = [&MAGIC[..], &version, &manifest_length, &code_length, manifest, code].concat();
    bytes.extend(Sha256::digest(&bytes));
    bytes
}

/// Checks the header and the checksum, and gives the manifest and the code.
fn unwrap(bytes: &[u8]) -> Result<(&[u8], &[u8])> {
    let cut_short = || damaged("it is truncated within its header");
    let Some(rest) = bytes.strip_prefix(MAGIC) else {
        bail!(Program, "not a Quern bundle: it does not start with a bundle's header");
    };
    let (version, rest) = rest.split_first_chunk().ok_or_else(cut_short)?;
    check_version(u32::from_le_bytes(*version).into(), VERSION)?;
    let (manifest_length, rest) = rest.split_first_chunk().ok_or_else(cut_short)?;
    let (code_length, _) = rest.split_first_chunk().ok_or_else(cut_short)?;
    let [manifest_length, code_length] =
        [manifest_length, code_length].map(|length| u128::from(u64::from_le_bytes(*length)));
    let wanted = (HEADER_BYTES + CHECKSUM_BYTES) as u128 + manifest_length + code_length;
    let found = bytes.len() as u128;
    if found != wanted {
        let how = if found < wanted { "truncated" } else { "too long" };
        return Err(damaged(format!("it is {how}: expected {wanted} bytes, found {found}")));
    }
    let (checked, checksum) = bytes.split_at(bytes.len() - CHECKSUM_BYTES);
    if Sha256::digest(checked)[..] != *checksum {
        return Err(damaged("its checksum does not match its contents"));
    }
    Ok(checked[HEADER_BYTES..].split_at(manifest_length as usize))
}

/// A signature is read as plain JSON, since it may be of an earlier version.
#[derive(Serialize, Deserialize)]
struct Manifest<S> {
    tuning: String,
    builds: Vec<StoredBuild<S>>,
}

/// A [`Build`] whose pieces of code are ranges of the file's code section.
#[derive(Serialize, Deserialize)]
struct StoredBuild<S> {
    /// Version 1 has none: its builds are for whole targets.
    devices: Option<DeviceTest>,
    signature: S,
    source: Range<usize>,
    spirv: StoredFunctions,
    binaries: Vec<StoredBinaries>,
}

#[derive(Serialize, Deserialize)]
struct StoredBinaries {
    driver: Driver,
    functions: StoredFunctions,
}

type StoredFunctions = BTreeMap<String, Range<usize>>;

impl StoredBuild<Signature> {
    fn store(build: &Build, code: &mut Vec<u8>) -> Self {
        let mut store = |bytes: &[u8]| {
            code.extend_from_slice(bytes);
            code.len() - bytes.len()..code.len()
        };
        let source = store(build.source.as_bytes());
        let mut store_all = |functions: &BTreeMap<String, Vec<u8>>| {
            functions.iter().map(|(name, bytes)| (name.clone(), store(bytes))).collect()
        };
        let spirv = store_all(&build.spirv);
        let binaries = build.binaries.iter().map(|(driver, functions)| StoredBinaries {
            driver: driver.clone(),
            functions: store_all(functions),
        });
        let (devices, signature) = (Some(build.devices.clone()), build.signature.clone());
        Self { devices, signature, source, spirv, binaries: binaries.collect() }
    }
}

impl StoredBuild<Value> {
    fn load(self, code: &[u8]) -> Result<Build> {
        check_version(self.signature["version"].as_u64().unwrap_or(0), signature::VERSION)?;
        let signature = Signature::from_json(self.signature).map_err(malformed)?;
        let load = |range: Range<usize>| {
            let bytes = code.get(range).ok_or_else(|| damaged("its manifest points outside it"));
            bytes.map(<[u8]>::to_vec)
        };
        let load_all = |functions: StoredFunctions| -> Result<_> {
            functions.into_iter().map(|(name, range)| Ok((name, load(range)?))).collect()
        };
        let binaries = self
            .binaries
            .into_iter()
            .map(|stored| Ok((stored.driver, load_all(stored.functions)?)));
        Ok(Build {
            devices: self.devices.unwrap_or_else(|| signature.profile.devices()),
            signature,
            source: String::from_utf8(load(self.source)?)
                .map_err(|_| damaged("its OpenCL C is not UTF-8"))?,
            spirv: load_all(self.spirv)?,
            binaries: binaries.collect::<Result<_>>()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::{FloatMode, Profile};
    use pretty_assertions::assert_eq;

    fn bundle() -> Bundle {
        let build = |profile| {
            let float = FloatMode::Strict;
            let signature = Signature { version: 2, profile, float, entries: Vec::new() };
            Build::new(signature, format!("// Function: k\n// for {profile}\n"))
        };
        let mut gpu = build(Profile::Gpu);
        gpu.spirv.insert("k".into(), vec![3, 2, 0x23, 7]);
        let driver = Driver { platform: "p".into(), device: "d".into(), version: "1".into() };
        gpu.binaries.insert(driver, [("k".into(), vec![0xff; 5])].into());
        Bundle { builds: vec![build(Profile::Cpu), gpu], tuning: "tuned".into() }
    }

    fn refusal(bytes: &[u8]) -> String {
        Bundle::from_bytes(bytes).unwrap_err().to_string()
    }

    #[test]
    fn reads_back_what_it_wrote() {
        assert_eq!(Bundle::from_bytes(&bundle().to_bytes()), Ok(bundle()));
    }

    const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lit/bundle/inputs");

    /// The tests of `tests/lit/bundle` run these bundles, and so these signatures.
    #[test]
    fn each_versions_signature_opens_as_the_one_in_its_bundle() {
        for (version, profile) in [(1, Profile::Cpu), (2, Profile::Avx2)] {
            let bundle = Bundle::load(format!("{FIXTURES}/version{version}.qnb")).unwrap();
            let json = fs::read_to_string(format!("{FIXTURES}/version{version}.json")).unwrap();
            let signature = Signature::from_json(json.parse().unwrap()).unwrap();
            assert_eq!(bundle.build_for(profile).signature, signature);
        }
    }

    #[test]
    fn loading_a_file_names_it_in_a_refusal() {
        let load = |name| Bundle::load(Path::new(FIXTURES).join(name)).map_err(|it| it.to_string());
        assert!(load("version1.qnb").is_ok());
        assert!(load("version1.json").unwrap_err().contains("version1.json`: not a Quern bundle"));
    }

    #[test]
    fn every_altered_byte_and_every_truncation_is_refused() {
        let bytes = bundle().to_bytes();
        for position in 0..bytes.len() {
            let mut altered = bytes.clone();
            altered[position] ^= 1;
            assert!(Bundle::from_bytes(&altered).is_err(), "altered byte {position}");
            assert!(Bundle::from_bytes(&bytes[..position]).is_err(), "cut at {position}");
        }
    }

    #[test]
    fn refusals_name_the_cause() {
        let mut bytes = bundle().to_bytes();
        assert!(refusal(&bytes[..100]).contains("truncated: expected"));
        bytes[HEADER_BYTES] ^= 1;
        assert!(refusal(&bytes).contains("checksum"));
        bytes[MAGIC.len()] = 3;
        assert!(refusal(&bytes).contains("version 3, which is newer"));
        assert!(refusal(b"kernel k() {}").starts_with("not a Quern bundle"));
        assert!(refusal(&wrap(br#"{"tuning":"","builds":[]}"#, &[])).contains("no builds"));
    }
}
