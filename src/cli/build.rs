//! `quern build`

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};

use super::flags::CompileFlags;
use super::{Failure, files, source};
use crate::compile::Lowered;
use crate::diagnostic::Sources;
use crate::syntax;

/// Compile a program ahead of time
#[derive(Args)]
#[command(after_help = "Examples:
  quern build blur.qn
  quern build blur.qn --target gpu -o blur.spv")]
pub struct Build {
    /// Quern source, or `-`
    file: PathBuf,
    /// What to make [default: by the extension of OUT, or else cl]
    #[arg(long, value_name = "KIND")]
    emit: Option<Emit>,
    /// Where to write it [default: standard output]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// Say on standard error how each stage was scheduled, and what prevented more
    #[arg(long)]
    explain_schedule: bool,
    #[command(flatten)]
    compile: CompileFlags,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Emit {
    /// OpenCL C 1.2
    Cl,
    /// LLVM IR as text
    Ll,
    /// LLVM bitcode
    Bc,
    /// SPIR-V
    Spv,
    /// The signature
    Json,
    /// The syntax tree
    Ast,
    /// The checked program in Quern's own IR
    Ir,
    /// The scheduled kernels in Quern's own IR
    Kernels,
}

impl Build {
    pub fn run(self) -> Result<(), Failure> {
        let bytes = self.compile(self.kind()?)?;
        files::write(self.output.as_deref().unwrap_or(Path::new("-")), &bytes)
    }

    fn kind(&self) -> Result<Emit, Failure> {
        let named = self.output.as_deref().filter(|path| !files::is_standard_stream(path));
        let (None, Some(path)) = (self.emit, named) else {
            return Ok(self.emit.unwrap_or(Emit::Cl));
        };
        let extension = path.extension().unwrap_or_default().to_string_lossy();
        Emit::from_str(&extension, true).map_err(|_| {
            Failure::Usage(format!(
                "cannot tell what to make from the name `{}`; say so with `--emit`",
                path.display()
            ))
        })
    }

    fn compile(&self, kind: Emit) -> Result<Vec<u8>, Failure> {
        if kind == Emit::Ast {
            return self.syntax_tree().map(String::into_bytes);
        }
        let options = self.compile.options();
        let checked = source::load(&self.file, &options)?;
        if kind == Emit::Ir {
            return Ok(checked.module.to_string().into());
        }
        let lowered = source::lower(&checked, &options)?;
        if self.explain_schedule {
            write!(io::stderr(), "{}", lowered.explain())?;
        }
        Ok(match kind {
            Emit::Cl => lowered.opencl().into(),
            Emit::Json => format!("{:#}\n", serde_json::json!(lowered.signature)).into(),
            Emit::Kernels => itertools::join(&lowered.kernels, "\n").into(),
            _ => through_llvm(&lowered, kind)?,
        })
    }

    fn syntax_tree(&self) -> Result<String, Failure> {
        let mut sources = Sources::default();
        let file = sources.add(files::display_name(&self.file), files::read_text(&self.file)?);
        let (tree, errors) = syntax::parse(file, sources.text(file));
        source::show(&sources, &errors)?;
        if errors.is_empty() { Ok(syntax::dump(&tree)) } else { Err(Failure::Reported) }
    }
}

#[cfg(feature = "llvm")]
fn through_llvm(
    Lowered { signature, kernels, .. }: &Lowered,
    kind: Emit,
) -> Result<Vec<u8>, Failure> {
    use crate::backend::llvm;
    Ok(match kind {
        Emit::Ll => llvm::ir(kernels, signature.float).into(),
        Emit::Bc => llvm::bitcode(kernels, signature.float),
        _ => llvm::spirv(kernels, signature.float),
    })
}

#[cfg(not(feature = "llvm"))]
fn through_llvm(_: &Lowered, _: Emit) -> Result<Vec<u8>, Failure> {
    Err(Failure::Input(
        "this `quern` was built without the `llvm` feature, which LLVM IR and SPIR-V need".into(),
    ))
}
