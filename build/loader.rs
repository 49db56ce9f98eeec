//! Keeps the OpenCL loader out of the link, so that programs start on machines that lack it.
//!
//! `ocl` asks for `-lOpenCL`. An empty archive satisfies that, and `src/runtime/loader.rs` supplies
//! the functions, which find the real loader when they are first called.

use std::path::PathBuf;
use std::{env, fs};

pub fn prepare() {
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    // On macOS `ocl` asks for the framework instead, which is part of the system.
    for archive in ["libOpenCL.a", "OpenCL.lib"] {
        fs::write(folder.join(archive), "!<arch>\n").expect("OUT_DIR is writable");
    }
    println!("cargo::rustc-link-search=native={}", folder.display());
}
