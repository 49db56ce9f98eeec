//! Keeps the OpenCL loader out of the link, so that programs start on machines that lack it.
//!
//! `ocl` asks for `-lOpenCL`. An empty archive satisfies that, and `src/runtime/loader.rs` supplies
//! the functions, which find the real loader when they are first called.

use std::path::PathBuf;
use std::{env, fs};

pub fn prepare() {
    if env::var("CARGO_CFG_TARGET_OS").as_deref() != Ok("linux") {
        return;
    }
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(folder.join("libOpenCL.a"), "!<arch>\n").expect("OUT_DIR is writable");
    println!("cargo::rustc-link-search=native={}", folder.display());
}
