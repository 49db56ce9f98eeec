//! Checks that LLVM is there, and keeps it and its C++ library out of the drivers' sight.
//!
//! OpenCL drivers bring their own LLVM and libstdc++ into the process. A shared libLLVM of ours
//! crashes PoCL, whose clang binds to it, and the system's shared libstdc++ is too old for Intel's
//! runtime, which then vanishes from the list of platforms. So both are linked statically.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// Where `llvm-sys` looks instead of `PATH`.
const PREFIX_VARIABLE: &str = "LLVM_SYS_221_PREFIX";

/// `llvm::SPIRVModuleAnalysis::MAI`, which `src/backend/llvm/spirv.rs` resets.
const SPIRV_STATE: &str = "_ZN4llvm19SPIRVModuleAnalysis3MAIE";

pub fn prepare() {
    println!("cargo::rerun-if-env-changed={PREFIX_VARIABLE}");
    // Relocating LLVM's tables would take 5 ms each time that the command starts.
    if env::var("TARGET").is_ok_and(|target| target.ends_with("linux-gnu")) {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
    if let Err(cause) = measure_spirv_state().and_then(|()| prefer_static_cxx_library()) {
        println!("cargo::error=the `llvm` feature (LLVM IR and SPIR-V output) cannot be built:");
        println!("cargo::error=  {cause}");
        println!("cargo::error=On Debian, `scripts/setup` installs all that it needs. Elsewhere,");
        println!("cargo::error=install LLVM 22 and set {PREFIX_VARIABLE} to its folder. To do");
        println!("cargo::error=without it, build with `--no-default-features --features cli`.");
    }
}

fn measure_spirv_state() -> Result<(), String> {
    let config = llvm_config().ok_or("LLVM 22 was not found")?;
    output(&config, ["--link-static", "--libfiles"])
        .ok_or("some of LLVM's static libraries are missing, perhaps Polly's")?;
    let folder = output(&config, ["--libdir"]).ok_or("`llvm-config --libdir` failed")?;
    let library = Path::new(&folder).join("libLLVMSPIRVCodeGen.a");
    if !library.exists() {
        return Err(format!("the LLVM in {folder} was built without the SPIR-V target"));
    }
    println!("cargo::rerun-if-changed={}", library.display());

    // Each line is `name kind address size`.
    let symbols = output("nm", [OsStr::new("-P"), OsStr::new("-td"), library.as_os_str()])
        .ok_or("`nm` could not list the symbols of LLVM's SPIR-V target")?;
    let bytes = symbols
        .lines()
        .filter_map(|line| line.strip_prefix(SPIRV_STATE)?.split_whitespace().nth(2))
        .find_map(|size| size.parse::<usize>().ok())
        .ok_or_else(|| format!("{} does not define {SPIRV_STATE}", library.display()))?;
    println!("cargo::rustc-env=QUERN_SPIRV_STATE_BYTES={bytes}");
    Ok(())
}

/// The same `llvm-config` that `llvm-sys` chooses.
fn llvm_config() -> Option<PathBuf> {
    let folder = env::var_os(PREFIX_VARIABLE).map(|prefix| Path::new(&prefix).join("bin"));
    ["llvm-config-22", "llvm-config22", "llvm22-config", "llvm-config"]
        .map(|name| folder.clone().unwrap_or_default().join(name))
        .into_iter()
        .find(|path| output(path, ["--version"]).is_some_and(|found| found.starts_with("22.")))
}

/// `llvm-sys` asks for `-lstdc++`. Giving the linker a folder with only the archive settles which.
fn prefer_static_cxx_library() -> Result<(), String> {
    if env::var("CARGO_CFG_TARGET_OS").as_deref() != Ok("linux") {
        return Ok(());
    }
    let compiler = env::var_os("CC").unwrap_or_else(|| "cc".into());
    let archive = output(compiler, ["-print-file-name=libstdc++.a"])
        .filter(|path| Path::new(path).is_absolute())
        .ok_or("libstdc++.a was not found: it comes with the C++ compiler")?;
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::copy(&archive, folder.join("libstdc++.a"))
        .map_err(|error| format!("cannot copy {archive}: {error}"))?;
    println!("cargo::rustc-link-search=native={}", folder.display());
    Ok(())
}

/// What a program prints, if it succeeds.
fn output(
    program: impl AsRef<OsStr>,
    arguments: impl IntoIterator<Item: AsRef<OsStr>>,
) -> Option<String> {
    let output = Command::new(program).args(arguments).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
