//! What every test binary shares: the ways to run a kernel, and what to do when one is missing.

mod drivers;

pub use drivers::{skip, spirv_vendors};

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::sync::{LazyLock, OnceLock};
use std::{env, fs};

/// A way to run a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    Reference,
    /// OpenCL C, on the default device.
    Source,
    /// SPIR-V, on the driver that [`spirv_vendors`] names.
    Spirv,
}

impl Route {
    pub const ALL: [Self; 3] = [Self::Reference, Self::Source, Self::Spirv];

    pub fn name(self) -> &'static str {
        ["reference", "source", "spirv"][self as usize]
    }

    /// The flag of `quern run` that chooses it.
    pub fn flag(self) -> &'static str {
        ["--device=reference", "--via=source", "--via=spirv"][self as usize]
    }

    /// A command that sees this route's driver, and has `quern` and LLVM's tools on its `PATH`.
    pub fn command(self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env("PATH", &*PATH).env("NO_COLOR", "1");
        // To give a binary, PoCL generates each kernel's code again, and it has a cache of its own.
        command.env("QUERN_CACHE", "off");
        // A kernel that the driver refuses must not pass on the strength of another.
        command.env("QUERN_FALLBACK", "off");
        if let (Self::Spirv, Some(vendors)) = (self, spirv_vendors()) {
            command.env("OCL_ICD_VENDORS", vendors);
        }
        command
    }

    /// Why this route cannot be used here, if it cannot.
    pub fn obstacle(self) -> Option<&'static str> {
        static FOUND: [OnceLock<Option<String>>; 3] = [const { OnceLock::new() }; 3];
        FOUND[self as usize].get_or_init(|| self.probe()).as_deref()
    }

    /// Only the lack of a device is an obstacle. Any other failure is left for the tests to show.
    fn probe(self) -> Option<String> {
        const NO_USABLE_DEVICE: i32 = 3;
        match self {
            Self::Reference => return None,
            Self::Spirv if !cfg!(feature = "llvm") => return Some("the `llvm` feature".into()),
            _ => {}
        }
        let folder = tempfile::tempdir().expect("a temporary folder");
        let program = folder.path().join("probe.qn");
        fs::write(&program, "map probe(a: i32) -> i32 { a }").expect("a writable folder");
        let mut run = self.command("quern");
        run.arg("run").arg(program).args([self.flag(), "--input=a=i32=1"]);
        if env::var_os("QUERN_DEVICE").is_none() {
            // Naming a device rules out the fall back to the reference device.
            run.arg("--device=0");
        }
        let output = run.output().expect("`quern` starts");
        let message = String::from_utf8_lossy(&output.stderr);
        (output.status.code() == Some(NO_USABLE_DEVICE))
            .then(|| format!("a device for `{}` ({})", self.flag(), message.trim()))
    }
}

/// Whether [`Route::command`] can find a program.
pub fn is_installed(program: &str) -> bool {
    env::split_paths(&*PATH).any(|folder| folder.join(program).is_file())
}

/// Whether the Python that [`Route::command`] finds has a module.
pub fn python_has(module: &str) -> bool {
    let import = Route::Source.command("python3").arg(format!("-cimport {module}")).output();
    import.is_ok_and(|output| output.status.success())
}

static PATH: LazyLock<OsString> = LazyLock::new(|| {
    let quern = Path::new(env!("CARGO_BIN_EXE_quern")).parent().map(Path::to_path_buf);
    let inherited = env::var_os("PATH").unwrap_or_default();
    let llvm = env::var_os("LLVM_SYS_221_PREFIX").unwrap_or_else(|| "/usr/lib/llvm-22".into());
    let first = quern.into_iter().chain([Path::new(&llvm).join("bin")]);
    env::join_paths(first.chain(env::split_paths(&inherited))).expect("the folders make a PATH")
});
