//! Which driver a test uses, and what it does without one. The crate's unit tests share this.

use std::io::Write;
use std::path::PathBuf;
use std::{env, io};

/// The `OCL_ICD_VENDORS` of a driver that loads SPIR-V: the one that `QUERN_TEST_SPIRV_VENDORS`
/// names, or the PoCL that `scripts/test` installs. With neither, the default driver is tried.
pub fn spirv_vendors() -> Option<PathBuf> {
    let installed = || Some(dirs::cache_dir()?.join("quern-pocl-7.1/etc/OpenCL/vendors"));
    let named = env::var_os("QUERN_TEST_SPIRV_VENDORS").map(PathBuf::from);
    named.or_else(|| installed().filter(|folder| folder.is_dir()))
}

/// Says loudly that a test is skipped for want of something. Under `CI=true` that is a failure.
pub fn skip(test: &str, missing: &str) -> Result<(), String> {
    if env::var("CI").as_deref() == Ok("true") {
        return Err(format!("{test} needs {missing}, and under CI=true nothing may be skipped"));
    }
    // Unlike `eprintln!`, this is not captured with the output of a passing test.
    writeln!(io::stderr(), "SKIPPED {test}: it needs {missing}").map_err(|error| error.to_string())
}
