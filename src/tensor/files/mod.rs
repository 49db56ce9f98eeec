//! Tensors in files.
//!
//! A file's extension says what it should be, and its first bytes must agree. Every reader checks
//! the size that a header claims against the bytes that are there before it allocates.

mod npy_header;
mod numpy;
mod picture;
mod safetensors;
mod save;

pub use save::save_all;

use std::fmt;
use std::fs::File;
use std::io::{self, BufReader, Cursor, Read, Seek};
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::parse::Text;
use super::{PrintMode, Tensor};
use crate::error::{Error, ErrorKind, Result, bail, error};
use crate::types::{Scalar, Type, View};

impl Tensor {
    /// Reads a `.npy`, `.png` or `.jpg` file, a tensor string in a text file, `FILE.npz:KEY` or
    /// `FILE.safetensors:KEY`. An archive of one tensor needs no key.
    ///
    /// A picture is height by width, and then by channels unless it is grey. An archive's `BF16`
    /// widens to `f32`; [`Self::load_as`] can keep it.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Address::new(path.as_ref()).load()?.tensor)
    }

    /// As [`Self::load`] and then [`Self::cast`], with no detour for data that has the type.
    pub fn load_as(path: impl AsRef<Path>, scalar: Scalar) -> Result<Self> {
        Address::new(path.as_ref()).wanting(Some(scalar)).load()?.tensor.cast(scalar)
    }

    /// Reads a file that holds only the scalars, in row-major order and this machine's byte order.
    pub fn load_raw(
        path: impl AsRef<Path>,
        scalar: Scalar,
        shape: impl Into<Vec<usize>>,
    ) -> Result<Self> {
        let (path, view) = (path.as_ref(), View::packed(scalar, shape.into())?);
        let (mut reader, length) = open(path)?;
        read_scalars(&mut reader, length, view).map_err(about(path))
    }

    /// Writes any format that [`Self::load`] reads, or raw bytes to a `.bin` or `.raw` file. The
    /// file is replaced whole or left as it was, and an archive keeps its other tensors.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        save_all(&[(Address::new(path.as_ref()).or_key("tensor"), self.clone())])
    }
}

/// A file, where `-` is a standard stream, and in an archive the name of one tensor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub path: PathBuf,
    key: Option<String>,
    /// The type that the reader has a use for, if it knows.
    wanted: Option<Scalar>,
}

pub struct Loaded {
    pub tensor: Tensor,
    pub is_picture: bool,
    /// [`PrintMode::Bytes`] if the file gave no type.
    pub mode: PrintMode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Format {
    Npy,
    Npz,
    Safetensors,
    Png,
    Jpeg,
    Raw,
    Text,
}

pub trait Source: Read + Seek {}
impl<T: Read + Seek> Source for T {}

impl Address {
    pub fn new(path: &Path) -> Self {
        let split = path.to_str().and_then(|text| {
            let is_archive =
                |path: &str| Format::of_name(path.as_ref()).is_some_and(Format::has_keys);
            let (colon, _) =
                text.match_indices(':').find(|&(colon, _)| is_archive(&text[..colon]))?;
            Some((Path::new(&text[..colon]), Some(text[colon + 1..].to_owned())))
        });
        let (path, key) = split.unwrap_or((path, None));
        Self { path: path.into(), key, wanted: None }
    }

    /// An archive's `BF16` is read as `f32`, unless `bf16` is what is `wanted`.
    pub fn wanting(self, wanted: Option<Scalar>) -> Self {
        Self { wanted, ..self }
    }

    /// Names the tensor, if this is an archive and it has no name yet.
    pub fn or_key(mut self, key: &str) -> Self {
        if Format::of_name(&self.path).is_some_and(Format::has_keys) {
            self.key.get_or_insert_with(|| key.into());
        }
        self
    }

    pub fn is_picture(&self) -> bool {
        matches!(Format::of_name(&self.path), Some(Format::Png | Format::Jpeg))
    }

    /// Refuses what no file of this name could hold, so that work need not be done in vain.
    pub fn check_can_hold(&self, view: &View) -> Result<()> {
        match self.format_to_write()? {
            format @ (Format::Png | Format::Jpeg) => picture::colour_of(view, format).map(drop),
            Format::Safetensors => safetensors::check_key(self.key.as_deref()),
            _ => Ok(()),
        }
        .map_err(about(&self.path))
    }

    pub fn load(&self) -> Result<Loaded> {
        let (reader, length) = open(&self.path)?;
        self.read(reader, length)
    }

    /// As [`Self::load`], given the `length` bytes of the file.
    pub fn read(&self, mut reader: impl Source, length: u64) -> Result<Loaded> {
        let format = self.format_to_read(&mut reader, length).map_err(about(&self.path))?;
        let key = self.key.as_deref();
        let tensor = match format {
            Format::Npy => numpy::read_array(&mut reader, length),
            Format::Npz => numpy::read_archive(reader, key),
            Format::Safetensors => safetensors::read(&mut reader, length, key).and_then(|it| {
                if self.wanted == Some(Scalar::BF16) { Ok(it) } else { without_bf16(&it) }
            }),
            Format::Png | Format::Jpeg => picture::read(&mut reader, format),
            Format::Raw => Err(error!(Data, "raw bytes need a shape and a type: `2x3xf32=@FILE`")),
            Format::Text => {
                let text = io::read_to_string(reader).map_err(|_| {
                    error!(
                        Data,
                        "it is neither UTF-8 text nor a .npy, .npz, .safetensors, PNG or JPEG file"
                    )
                });
                let (text, name) = (text.map_err(about(&self.path))?, self.path.to_string_lossy());
                let (tensor, mode) = Text::new(&text, &name).tensor()?;
                return Ok(Loaded { tensor, is_picture: false, mode });
            }
        };
        let is_picture = matches!(format, Format::Png | Format::Jpeg);
        Ok(Loaded {
            tensor: tensor.map_err(about(&self.path))?,
            is_picture,
            mode: PrintMode::Typed,
        })
    }

    fn format_to_read(&self, reader: &mut dyn Source, length: u64) -> Result<Format> {
        let mut start = Vec::new();
        reader.take(16).read_to_end(&mut start).and_then(|_| reader.rewind()).map_err(damaged)?;
        match (Format::of_name(&self.path), Format::of_contents(&start)) {
            _ if length == 0 => bail!(Data, "the file is empty"),
            (None | Some(Format::Raw), Some(found)) => Ok(found),
            (None, None) => Ok(Format::Text),
            (Some(named @ (Format::Raw | Format::Text)), None) => Ok(named),
            (Some(named), Some(found)) if named == found => Ok(found),
            (Some(named), Some(found)) => bail!(Data, "its name says {named}, but it is {found}"),
            (Some(named), None) => bail!(Data, "it does not start as {named} does"),
        }
    }

    fn format_to_write(&self) -> Result<Format> {
        match (Format::of_name(&self.path), self.path.extension()) {
            (Some(format), _) => Ok(format),
            (None, None) => Ok(Format::Text),
            (None, Some(extension)) => bail!(
                Data,
                "cannot write a .{} file; the formats are .npy, .npz, .safetensors, .png, .jpg, \
                 .txt, and .bin for raw bytes",
                extension.display()
            ),
        }
    }
}

type Cause = Box<dyn std::error::Error>;

impl Format {
    fn of_name(path: &Path) -> Option<Self> {
        Some(match path.extension()?.to_ascii_lowercase().to_str()? {
            "npy" => Self::Npy,
            "npz" => Self::Npz,
            "safetensors" => Self::Safetensors,
            "png" => Self::Png,
            "jpg" | "jpeg" => Self::Jpeg,
            "bin" | "raw" => Self::Raw,
            "txt" => Self::Text,
            _ => return None,
        })
    }

    fn of_contents(start: &[u8]) -> Option<Self> {
        Some(match start {
            [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => Self::Npy,
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Self::Npz,
            [0x89, b'P', b'N', b'G', ..] => Self::Png,
            [0xff, 0xd8, 0xff, ..] => Self::Jpeg,
            [_, _, _, _, 0, 0, 0, 0, b'{', ..] => Self::Safetensors,
            _ => return None,
        })
    }

    fn has_keys(self) -> bool {
        matches!(self, Self::Npz | Self::Safetensors)
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Npy => "a .npy array",
            Self::Npz => "a .npz archive",
            Self::Safetensors => "a .safetensors archive",
            Self::Png => "a PNG picture",
            Self::Jpeg => "a JPEG picture",
            Self::Raw => "raw bytes",
            Self::Text => "text",
        })
    }
}

/// The file and its length. A pipe is read whole, since it can neither seek nor be measured.
fn open(path: &Path) -> Result<(Box<dyn Source>, u64)> {
    fn whole(mut stream: impl Read) -> io::Result<(Box<dyn Source>, u64)> {
        let mut bytes = Vec::new();
        let length = stream.read_to_end(&mut bytes)?;
        Ok((Box::new(Cursor::new(bytes)), length as u64))
    }
    let opened = match path.to_str() {
        Some("-") => whole(io::stdin()),
        _ => File::open(path).and_then(|file| match file.metadata()? {
            metadata if metadata.is_file() => {
                Ok((Box::new(BufReader::new(file)) as _, metadata.len()))
            }
            _ => whole(file),
        }),
    };
    opened.map_err(|cause| Error::io("read", path, cause))
}

/// Reads the `available` bytes that are left, which must be those of the packed `view`.
fn read_scalars(reader: &mut dyn Read, available: u64, view: View) -> Result<Tensor> {
    let wanted = view.byte_reach().end as u64;
    if available != wanted {
        let cause = if available < wanted { "it is cut short: " } else { "" };
        bail!(Data, "{cause}{view} needs {wanted} bytes, found {available}");
    }
    let mut tensor = Tensor::zeroed(view)?;
    reader.read_exact(tensor.buffer_mut()).map_err(damaged)?;
    tensor.normalise_bools();
    Ok(tensor)
}

/// The same numbers, for whatever has no `bf16`. Each is an `f32` too.
fn without_bf16(tensor: &Tensor) -> Result<Tensor> {
    tensor.cast(Type::from(tensor.scalar()).computed_as().scalar)
}

/// The name of the tensor wanted from an archive.
fn choose(mut names: Vec<String>, key: Option<&str>) -> Result<String> {
    const LISTED: usize = 20;
    names.sort();
    let listed = names.iter().take(LISTED).map(|name| format!("`{name}`")).join(", ");
    let more =
        if names.len() > LISTED { format!(", … ({} in all)", names.len()) } else { "".into() };
    match (key, &names[..]) {
        (_, []) => bail!(Data, "it holds no tensors"),
        (None, [only]) => Ok(only.clone()),
        (None, _) => bail!(Data, "choose a tensor with `FILE:KEY`; it holds {listed}{more}"),
        (Some(key), _) if names.iter().any(|name| name == key) => Ok(key.into()),
        (Some(key), _) => bail!(Data, "it has no tensor `{key}`; it holds {listed}{more}"),
    }
}

fn damaged(cause: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Data, format_args!("it is cut short or damaged: {cause}"))
}

fn about(path: &Path) -> impl Fn(Error) -> Error {
    move |error| error.about(format_args!("`{}`", path.display()))
}
