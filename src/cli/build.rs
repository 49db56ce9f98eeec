//! `quern build`

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};

use super::flags::CompileFlags;
use super::{Failure, files, signature, source};
use crate::compile::{Checked, Forms, Lowered, Options};
use crate::diagnostic::Sources;
use crate::runtime::Device;
use crate::{bindings, syntax};

/// Compile a program ahead of time
#[derive(Args)]
#[command(after_help = "Examples:
  quern build blur.qn
  quern build blur.qn --target gpu -o blur.spv
  quern build blur.qn -o blur.qnb --precompile
  quern build blur.qn -o blur.h --depfile blur.d")]
pub struct Build {
    /// Quern source, or `-`
    file: PathBuf,
    /// What to make [default: by the extension of OUT, or else cl]
    #[arg(long, value_name = "KIND")]
    emit: Option<Emit>,
    /// Where to write it [default: standard output]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// Also write a Make rule that lists the files OUT was made from
    #[arg(long, value_name = "FILE", requires = "output")]
    depfile: Option<PathBuf>,
    /// Add the binaries that a device's driver makes to a bundle, a header or a module
    #[arg(long)]
    precompile: bool,
    /// A device to precompile for, by index or part of its name [default: as for `quern run`]
    #[arg(long = "device", value_name = "DEVICE", requires = "precompile")]
    devices: Vec<String>,
    /// What the names of C functions start with [default: the stem of OUT, or else of FILE]
    #[arg(long, value_name = "NAME")]
    prefix: Option<String>,
    #[command(flatten)]
    signature: signature::SignatureFlags,
    /// Say on standard error how each stage was scheduled, and what prevented more
    #[arg(long)]
    explain_schedule: bool,
    #[command(flatten)]
    compile: CompileFlags,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Emit {
    /// OpenCL C 1.2
    #[value(alias = "opencl")]
    Cl,
    /// LLVM IR as text
    Ll,
    /// LLVM bitcode
    Bc,
    /// SPIR-V
    #[value(alias = "spirv")]
    Spv,
    /// The signature
    Json,
    /// A .qnb file, with the signatures and the code for each profile
    #[value(alias = "qnb")]
    Bundle,
    /// A header for C and C++
    #[value(aliases = ["h", "hpp"])]
    C,
    /// A Rust module
    #[value(alias = "rs")]
    Rust,
    /// The same without the bundle, which the program then loads or compiles itself
    RustMethods,
    /// A Python module
    #[value(alias = "py")]
    Python,
    /// The syntax tree
    Ast,
    /// The checked program in Quern's own IR
    Ir,
    /// The scheduled kernels in Quern's own IR
    Kernels,
}

impl Build {
    pub fn run(self) -> Result<(), Failure> {
        let kind = self.kind()?;
        self.check_flags(kind)?;
        let (bytes, imports) = if kind == Emit::Ast {
            (self.syntax_tree()?.into_bytes(), Vec::new())
        } else {
            let options = self.compile.options();
            let checked = source::load(&self.file, &options)?;
            (self.compile(kind, &checked, &options)?, checked.imports)
        };
        let output = self.output.as_deref().unwrap_or(Path::new("-"));
        let root = Some(&self.file).filter(|file| !files::is_standard_stream(file));
        let sources = root.into_iter().chain(&imports);
        for written in self.named_output().into_iter().chain(self.depfile.as_deref()) {
            if sources.clone().any(|source| files::are_same(source, written)) {
                let name = written.display();
                return Err(Failure::Usage(format!(
                    "`{name}` is source, so it is not overwritten"
                )));
            }
        }
        if let Some(path) = &self.depfile {
            files::write(path, depfile(output, sources).as_bytes())?;
        }
        files::write(output, &bytes)
    }

    fn check_flags(&self, kind: Emit) -> Result<(), Failure> {
        let is_binary = matches!(kind, Emit::Bc | Emit::Spv | Emit::Bundle);
        let holds_binaries = matches!(kind, Emit::Bundle | Emit::C | Emit::Python | Emit::Rust);
        let mistake = if self.precompile && !holds_binaries {
            "`--precompile` needs `--emit bundle`, `c`, `python` or `rust`"
        } else if self.prefix.is_some() && kind != Emit::C {
            "`--prefix` needs `--emit c`"
        } else if is_binary && self.output.is_none() && io::stdout().is_terminal() {
            "this output is not text; name a file for it with `-o`"
        } else {
            return Ok(());
        };
        Err(Failure::Usage(mistake.into()))
    }

    fn named_output(&self) -> Option<&Path> {
        self.output.as_deref().filter(|path| !files::is_standard_stream(path))
    }

    fn kind(&self) -> Result<Emit, Failure> {
        let (None, Some(path)) = (self.emit, self.named_output()) else {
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

    fn compile(
        &self,
        kind: Emit,
        checked: &Checked,
        options: &Options,
    ) -> Result<Vec<u8>, Failure> {
        if matches!(kind, Emit::Bundle | Emit::C | Emit::Python | Emit::Rust | Emit::RustMethods) {
            return self.package(kind, checked, options);
        }
        self.compile.profile()?;
        if kind == Emit::Ir && !self.signature.dump_signature {
            return Ok(checked.module.to_string().into());
        }
        let lowered = self.lower(checked, options)?;
        if self.signature.dump_signature {
            signature::print_signatures([&lowered.signature], self.signature.verbose)?;
        }
        Ok(match kind {
            Emit::Cl => lowered.opencl().into(),
            Emit::Json => lowered.signature.to_json().into(),
            Emit::Ir => checked.module.to_string().into(),
            Emit::Kernels => itertools::join(&lowered.kernels, "\n").into(),
            _ => through_llvm(&lowered, kind)?,
        })
    }

    /// The kinds that hold a build for each profile.
    fn package(
        &self,
        kind: Emit,
        checked: &Checked,
        options: &Options,
    ) -> Result<Vec<u8>, Failure> {
        let forms =
            if matches!(kind, Emit::Bundle | Emit::Rust) { Forms::All } else { Forms::Source };
        let mut bundle = options.bundle(&self.compile.all_profiles(), |options| {
            self.lower(checked, options).map(|lowered| lowered.build(forms))
        })?;
        if self.precompile && self.devices.is_empty() {
            Device::open()?.precompile(&mut bundle)?;
        }
        for name in &self.devices {
            Device::named(name)?.precompile(&mut bundle)?;
        }
        if self.signature.dump_signature {
            signature::print_signatures(&signature::of_bundle(&bundle), self.signature.verbose)?;
        }
        Ok(match kind {
            Emit::C => bindings::c_header(&bundle, &self.prefix()).into(),
            Emit::Python => bindings::python_module(&bundle).into(),
            Emit::Rust => bindings::rust_module(&bundle).into(),
            Emit::RustMethods => bindings::rust_methods(&bundle).into(),
            _ => bundle.to_bytes(),
        })
    }

    fn lower(&self, checked: &Checked, options: &Options) -> Result<Lowered, Failure> {
        let mut lowered = source::lower(checked, options)?;
        checked.shorten_paths(&mut lowered.signature, options);
        if self.explain_schedule {
            write!(io::stderr(), "{}", lowered.explain())?;
        }
        Ok(lowered)
    }

    fn prefix(&self) -> String {
        let root = Some(&*self.file).filter(|file| !files::is_standard_stream(file));
        let stem = self.named_output().or(root).and_then(Path::file_stem);
        let stem = stem.map_or("kernels".into(), |stem| stem.to_string_lossy().into_owned());
        self.prefix.clone().unwrap_or(stem)
    }

    fn syntax_tree(&self) -> Result<String, Failure> {
        let mut sources = Sources::default();
        let file = sources.add(files::display_name(&self.file), source::read(&self.file)?);
        let (tree, errors) = syntax::parse(file, sources.text(file));
        if errors.is_empty() {
            Ok(syntax::dump(&tree))
        } else {
            Err(source::reject(&sources, &errors))
        }
    }
}

/// A rule in Make's syntax, which Ninja and CMake read too.
fn depfile<'a>(output: &Path, inputs: impl Iterator<Item = &'a PathBuf>) -> String {
    let escape = |path: &Path| {
        path.to_string_lossy().replace('$', "$$").replace('#', "\\#").replace(' ', "\\ ")
    };
    let inputs = inputs.map(|input| format!(" {}", escape(input)));
    format!("{}:{}\n", escape(output), inputs.collect::<String>())
}

#[cfg(feature = "llvm")]
fn through_llvm(
    Lowered { signature, kernels, .. }: &Lowered,
    kind: Emit,
) -> Result<Vec<u8>, Failure> {
    use crate::backend::llvm;
    if let Some(family) = kernels.iter().find_map(|kernel| kernel.matrix_family()) {
        return Err(Failure::Usage(format!(
            "only OpenCL C can use {family}: leave out `--matrix-units`, or emit OpenCL C"
        )));
    }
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
