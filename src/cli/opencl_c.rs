//! Other people's OpenCL C, which only a driver can read.

use std::fmt::Write;
use std::io;
use std::path::{Path, PathBuf};

use itertools::{Itertools, iproduct};
use tempfile::TempDir;

use super::files;
use super::flags::CompileFlags;
use super::split::delimited;
use crate::builtin::{AddressSpace, CType, ImageAccess, ImageType, Pointer};
use crate::error::{Error, Result, error};
use crate::reflect;
use crate::runtime::{DeclaredParameter, Device, LoadOptions};
use crate::signature::DriverOption;
use crate::types::{Scalar, Type, extension};

/// A source with its options. Drivers split those at spaces, quoted or not, so each `-D` goes into
/// the text, and an `-I` may go through a link.
pub struct OpenClC<'a> {
    device: &'a Device,
    text: String,
    options: String,
    _links: Option<TempDir>,
}

/// What the name of a type stands for.
#[derive(Clone, Copy)]
pub enum Resolved {
    Number(Type),
    /// A struct of this size, or any type at all if the driver is not built on clang.
    Bytes(usize),
}

impl Resolved {
    pub fn size(self) -> usize {
        match self {
            Self::Number(ty) => ty.padded_size(),
            Self::Bytes(size) => size,
        }
    }
}

impl<'a> OpenClC<'a> {
    /// Of a split source, it keeps only what builds `kernel`.
    pub fn new(
        device: &'a Device,
        path: &Path,
        text: &str,
        kernel: Option<&str>,
        flags: &CompileFlags,
        driver_options: Option<&str>,
    ) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}');
        let defines = flags.defines("1").map(|(name, value)| format!("#define {name} {value}\n"));
        let text = defines.collect::<String>() + &numbered(text, kernel, path);

        let (mut options, mut links, flags) = (String::new(), None, flags.options());
        let own = path.parent().filter(|folder| !folder.as_os_str().is_empty());
        for (index, folder) in
            own.into_iter().chain(flags.include.iter().map(|it| &**it)).enumerate()
        {
            let word = one_word(folder, index, &mut links);
            let word = word.map_err(|cause| Error::io("link to", folder, cause))?;
            write!(options, " -I {}", word.display()).expect("writing to a string cannot fail");
        }
        let floats = DriverOption::for_floats(flags.float);
        let floats = floats.as_ref().filter(|it| device.info().passes(&it.when));
        let words = floats.map(|it| it.text.as_str()).into_iter().chain(driver_options);
        options.extend(words.flat_map(|word| [" ", word]));
        Ok(Self { device, text, options, _links: links })
    }

    /// Builds it, for whatever is then loaded with `options`, and describes its kernels.
    pub fn build(&self, options: &mut LoadOptions) -> Result<Vec<reflect::Kernel>> {
        let (program, kernels) = self.device.inspect(&self.text, &self.options)?;
        options.prebuilt = Some(program);
        let kernels = kernels.into_iter().map(|kernel| reflect::Kernel {
            name: kernel.name,
            parameters: kernel.parameters.into_iter().map(parameter).collect(),
            group_size: kernel.group_size,
            builtins: [].into(),
            unknown_calls: [].into(),
        });
        Ok(kernels.collect())
    }

    /// No query describes a type of the source, but the name of an array's type shows any constant.
    pub fn resolve(&self, name: &str) -> Result<Resolved> {
        const PROBE: &str = "quern_resolve";
        let has = |extension| self.device.info().has_extension(extension);
        let scalars =
            Scalar::ALL.into_iter().filter(|it| !matches!(it, Scalar::Bool | Scalar::BF16));
        let scalars = scalars.filter(|&it| extension::of_scalar(it).is_none_or(has)).collect_vec();
        let pragmas = scalars.iter().filter_map(|&it| extension::of_scalar(it));
        let pragmas =
            pragmas.map(|it| format!("#pragma OPENCL EXTENSION {it} : enable\n")).join("");
        let types = iproduct!(scalars, [1, 2, 3, 4, 8, 16]).map(|(it, lanes)| Type::new(it, lanes));
        let types = types.collect_vec();
        let terms = types.iter().zip(1..).map(|(ty, number)| {
            format!(" + {number} * __builtin_types_compatible_p({name}, {})", ty.opencl_name())
        });
        let text = format!(
            "{}\n\n{pragmas}kernel void {PROBE}(global char (*quern_size)[sizeof({name})], \
             global char (*quern_kind)[1\n#ifdef __clang__\n{}\n#endif\n]) {{}}\n",
            self.text,
            terms.format("")
        );
        let (_, kernels) = self.device.inspect(&text, &self.options)?;
        let constant = |position: usize| -> Option<usize> {
            let array = &kernels.iter().find(|it| it.name == PROBE)?.parameters.get(position)?.ty;
            array.split(['[', ']']).nth(1)?.parse().ok()
        };
        let (size, kind) = constant(0)
            .zip(constant(1))
            .ok_or_else(|| error!(Driver, "the driver does not tell the size of `{name}`"))?;
        Ok(kind
            .checked_sub(2)
            .and_then(|it| types.get(it))
            .map_or(Resolved::Bytes(size), |&ty| Resolved::Number(ty)))
    }
}

/// The text that builds `kernel`, with its lines numbered as in the whole `file`.
fn numbered(text: &str, kernel: Option<&str>, file: &Path) -> String {
    let start = format!("#line 1 {:?}\n", files::display_name(file));
    let piece = || {
        let kernel = kernel?;
        let split = delimited(text).ok()??;
        let own = split.text(kernel)?;
        let line = text[..text.find(own)?].lines().count() + 1;
        Some(format!("{start}{}#line {line}\n{own}", split.prelude()))
    };
    piece().unwrap_or_else(|| format!("{start}{text}"))
}

fn parameter(declared: DeclaredParameter) -> reflect::Parameter {
    let DeclaredParameter { name, ty, is_local, is_constant, is_read, is_written } = declared;
    let spelling = ty.trim_end_matches('*').trim();
    let named = reflect::from_opencl(spelling).unwrap_or_else(|| CType::Named(spelling.into()));
    let access = match (is_read, is_written) {
        (true, true) => ImageAccess::ReadWrite,
        (true, false) => ImageAccess::ReadOnly,
        (false, _) => ImageAccess::WriteOnly,
    };
    let space = match (is_local, is_constant) {
        (true, _) => AddressSpace::Local,
        (_, true) => AddressSpace::Constant,
        _ => AddressSpace::Global,
    };
    let ty = match spelling.strip_suffix("_t").and_then(|shape| ImageType::named(shape, access)) {
        Some(image) => CType::Image(image),
        None if spelling == "sampler_t" => CType::Sampler,
        None if !ty.ends_with('*') => named,
        None => {
            let is_const = !is_written && !is_constant;
            CType::Pointer(Pointer { space, is_const, is_volatile: false, pointee: named }.into())
        }
    };
    reflect::Parameter { name: Some(name), ty }
}

/// A name for `folder` that a driver will take as one word.
fn one_word(folder: &Path, index: usize, links: &mut Option<TempDir>) -> io::Result<PathBuf> {
    let is_special = |next: char| next.is_whitespace() || matches!(next, '"' | '\'');
    if folder.to_str().is_some_and(|name| !name.contains(is_special)) {
        return Ok(folder.into());
    }
    let links = match links {
        Some(links) => links,
        None => links.insert(tempfile::tempdir()?),
    };
    let link = links.path().join(index.to_string());
    #[cfg(unix)]
    std::os::unix::fs::symlink(std::path::absolute(folder)?, &link)?;
    #[cfg(windows)]
    std::os::windows::fs::symlink_dir(std::path::absolute(folder)?, &link)?;
    Ok(link)
}
