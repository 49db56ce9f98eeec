//! Other people's OpenCL C, which only a driver can read.

use std::fmt::Write;
use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::flags::CompileFlags;
use crate::builtin::{AddressSpace, CType, ImageAccess, ImageType, Pointer};
use crate::error::{Error, Result, error};
use crate::reflect;
use crate::runtime::{DeclaredParameter, Device, LoadOptions};
use crate::signature::DriverOption;
use crate::split::{DEFAULT_DELIMITER, split_source};

/// A source with its options. Drivers split those at spaces, quoted or not, so each `-D` goes into
/// the text, and an `-I` may go through a link.
pub struct OpenClC<'a> {
    device: &'a Device,
    text: String,
    options: String,
    _links: Option<TempDir>,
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
        let piece = kernel.and_then(|it| split_source(text, DEFAULT_DELIMITER).ok()?.source(it));
        let defines = flags.defines("1").map(|(name, value)| format!("#define {name} {value}\n"));
        let text = defines.collect::<String>() + "#line 1\n" + piece.as_deref().unwrap_or(text);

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

    /// The bytes in a type of the source. No query gives them, but the name of an array's type does.
    pub fn size_of(&self, ty: &str) -> Result<usize> {
        const PROBE: &str = "quern_size_of";
        let text =
            format!("{}\n\nkernel void {PROBE}(global char (*it)[sizeof({ty})]) {{}}\n", self.text);
        let (_, kernels) = self.device.inspect(&text, &self.options)?;
        let size = || {
            let array = &kernels.iter().find(|it| it.name == PROBE)?.parameters.first()?.ty;
            array.split(['[', ']']).nth(1)?.parse().ok()
        };
        size().ok_or_else(|| error!(Driver, "the driver does not tell the size of `{ty}`"))
    }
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
