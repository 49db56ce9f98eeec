//! The tests that need Rust, as one binary.

mod architecture;
mod commands;
mod hosts;
mod lsp;
mod manual;
mod pages;
mod runtime;
#[path = "../support/mod.rs"]
#[expect(dead_code, reason = "the lit runner uses the rest")]
mod support;
mod tensors;
