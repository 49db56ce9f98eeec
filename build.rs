//! Prepares what the crate needs at build time, one job to a module.

mod build {
    #[cfg(feature = "compiler")]
    pub mod grammar;
    #[cfg(feature = "llvm")]
    pub mod llvm;
    pub mod loader;
}

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "compiler")]
    build::grammar::generate();
    build::loader::prepare();
    #[cfg(feature = "llvm")]
    build::llvm::prepare();
}
