//! Prepares what the crate needs at build time, one job to a module.

mod build {
    #[cfg(feature = "compiler")]
    pub mod grammar;
    #[cfg(feature = "llvm")]
    pub mod llvm;
}

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "compiler")]
    build::grammar::generate();
    #[cfg(feature = "llvm")]
    build::llvm::prepare();
}
