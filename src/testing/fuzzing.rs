//! What each target in `fuzz/` does with one input.
//!
//! Any input may be refused. A panic is a finding, and so is an accepted input that breaks one of
//! the properties asserted here. Nothing here reads or writes a file.

use std::io::Cursor;

use crate::builtin::Declaration;
use crate::bundle::{self, Bundle};
use crate::check::{self, Import, Imports};
use crate::compile::{self, Forms, Options};
use crate::diagnostic::{Code, Diagnostic, FileId, Sources};
use crate::split::{DEFAULT_DELIMITER, split_source};
use crate::syntax::{self, Unformatted};
use crate::tensor::Tensor;
use crate::tensor::files::Address;
use crate::tensor::parse::Text;
use crate::types::{Layout, Sampler, Type};
use crate::{reflect, signature};

/// Formats and compiles a program. What follows a NUL is the text of any file that it imports.
pub fn source(text: &str) {
    let (text, imported) = text.split_once('\0').unwrap_or((text, ""));
    let mut sources = Sources::default();
    let root = sources.add("main.qn", text);
    format(root, sources.text(root));

    let mut imports = OneFile { text: imported, is_used: false };
    let (module, diagnostics) = check::check(&mut sources, root, &[], &mut imports);
    render(&sources, &diagnostics);
    assert_eq!(module.is_none(), diagnostics.iter().any(Diagnostic::is_error));
    // The pipeline would look for imports on disk.
    if module.is_some() && !imports.is_used {
        lower(text);
    }
}

/// A tensor's string reads back as a tensor with the same string. The command's other values, a
/// sampler, a layout and a type, are tried too.
pub fn tensor(text: &str) {
    accepted(text.parse::<Sampler>());
    accepted(text.parse::<Layout>());
    accepted(text.parse::<Type>());

    // A few digits can rightly ask for gigabytes, or for as many empty rows.
    const MOST_ENTRIES: usize = 4096;
    let header = text.split_once('=').map_or(text, |(header, _)| header);
    let header = header.strip_prefix('\u{feff}').unwrap_or(header);
    if let Ok((view, _)) = Text::new(header, "header").header(header)
        && view.shape.iter().fold(1, |all, &extent| extent.max(1).saturating_mul(all))
            > MOST_ENTRIES
    {
        return;
    }
    let Some(tensor) = accepted(text.parse::<Tensor>()) else { return };
    let printed = tensor.to_string();
    assert_eq!(printed.parse::<Tensor>().unwrap().to_string(), printed);
}

/// Reads a `.npy`, `.npz`, `.safetensors`, PNG or JPEG file. Every scalar of its tensor is there.
pub fn file(bytes: &[u8]) {
    // As in a tensor string, a few bytes of a picture can rightly ask for gigabytes.
    let pixels = image::ImageReader::new(Cursor::new(bytes)).with_guessed_format().ok();
    let pixels = pixels.and_then(|picture| picture.into_dimensions().ok());
    if pixels.is_some_and(|(width, height)| u64::from(width) * u64::from(height) > 1 << 16) {
        return;
    }
    // This name leaves the format to the contents, and rules out text.
    let loaded = Address::new("input.bin".as_ref()).read(Cursor::new(bytes), bytes.len() as u64);
    if let Some(loaded) = accepted(loaded) {
        let packed = loaded.tensor.to_packed().unwrap();
        assert_eq!(packed.as_bytes().unwrap().len(), packed.len() * packed.scalar().size());
    }
}

/// A built-in that a symbol names is found again by its own symbol.
pub fn mangled(symbol: &str) {
    let Some(declaration) = accepted(Declaration::from_mangled(symbol)) else { return };
    assert_eq!(Declaration::from_mangled(&declaration.mangled()).unwrap(), declaration);
}

/// The pieces of a source join up into it. What follows a NUL is the delimiter.
pub fn split(text: &str) {
    let (source, delimiter) = text.split_once('\0').unwrap_or((text, DEFAULT_DELIMITER));
    let Some(pieces) = accepted(split_source(source, delimiter)) else { return };
    let kernels = pieces.names().map(|name| pieces.text(name).unwrap());
    let joined: String = [pieces.prelude()].into_iter().chain(kernels).collect();
    assert_eq!(joined, source.strip_prefix('\u{feff}').unwrap_or(source));
}

/// Reads and describes a module.
pub fn spirv(bytes: &[u8]) {
    if let Some(kernels) = accepted(reflect::from_spirv(bytes)) {
        reflect::describe(&kernels);
    }
}

/// Reads the bytes as a bundle, and then as a manifest, a NUL and code, under a true checksum.
/// A bundle that opens can be described, and is the same after being saved.
pub fn bundle(bytes: &[u8]) {
    let mut parts = bytes.splitn(2, |&byte| byte == 0);
    let sealed = bundle::wrap(parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    for bundle in [bytes, &sealed].into_iter().filter_map(|it| accepted(Bundle::from_bytes(it))) {
        let style = signature::text::Style { is_verbose: true, values: None };
        signature::text::describe(bundle.builds.iter().map(|build| &build.signature), style);
        assert_eq!(Bundle::from_bytes(&bundle.to_bytes()), Ok(bundle));
    }
}

/// The formatter checks its own work, and may give up only because of a comment.
fn format(file: FileId, text: &str) {
    if syntax::format(file, text) == Err(Unformatted::Comment) {
        assert!(!syntax::parse(file, text).0.comments.is_empty(), "formatting changed the tree");
    }
}

/// Compiles to OpenCL C for each target, as a bundle that must open again.
fn lower(text: &str) {
    let options = Options::default();
    let checked = match compile::check("main.qn", text.to_owned(), &options) {
        Ok(checked) => checked,
        Err(rejected) => return render(&rejected.sources, &rejected.diagnostics),
    };
    match options.bundle(&[], |options| checked.lower(options).map(|it| it.build(Forms::Source))) {
        Ok(bundle) => assert_eq!(Bundle::from_bytes(&bundle.to_bytes()), Ok(bundle)),
        Err(refusal) => render(&checked.sources, &[refusal]),
    }
}

fn render(sources: &Sources, diagnostics: &[Diagnostic]) {
    for diagnostic in diagnostics {
        assert_ne!(diagnostic.code, Code::Bug, "{}", sources.render(diagnostic));
        assert!(sources.render(diagnostic).contains(diagnostic.code.as_str()));
    }
}

/// The value, unless the input was refused, which needs a message.
fn accepted<T>(result: Result<T, impl ToString>) -> Option<T> {
    result.map_err(|refusal| assert!(!refusal.to_string().is_empty())).ok()
}

/// Gives one text for every import.
struct OneFile<'a> {
    text: &'a str,
    is_used: bool,
}

impl Imports for OneFile<'_> {
    fn find(&mut self, _importer: &str, path: &str) -> Result<Import, String> {
        self.is_used = true;
        Ok(Import { name: path.to_owned(), text: self.text.to_owned() })
    }
}
