//! `.safetensors` archives. Reading one tensor touches only it and the header.

use std::fs::File;
use std::io::{Read, SeekFrom, Write};

use safetensors::tensor::{Metadata, TensorView};
use safetensors::{Dtype, SafeTensors};

use super::{Cause, Source, choose, damaged, read_scalars};
use crate::error::{Result, bail};
use crate::tensor::Tensor;
use crate::types::{Scalar, View};

/// The header keeps its notes under this name, among those of the tensors.
const NOTES: &str = "__metadata__";

pub fn check_key(key: Option<&str>) -> Result<()> {
    if key == Some(NOTES) {
        bail!(Data, "a .safetensors archive reserves the key `{NOTES}`; choose another");
    }
    Ok(())
}

pub fn read(reader: &mut dyn Source, length: u64, key: Option<&str>) -> Result<Tensor> {
    let mut header_bytes = [0; 8];
    reader.read_exact(&mut header_bytes).map_err(damaged)?;
    let header_bytes = u64::from_le_bytes(header_bytes);
    let start = header_bytes.saturating_add(8);
    if start > length {
        bail!(Data, "it is cut short: its header needs {start} bytes, found {length}");
    }
    let header: Metadata = serde_json::from_reader(reader.take(header_bytes)).map_err(damaged)?;
    let (wanted, found) = (header.data_len() as u64, length - start);
    if wanted != found {
        return Err(damaged(format_args!("its tensors need {wanted} bytes, found {found}")));
    }

    let name = choose(header.offset_keys(), key)?;
    let info = header.info(&name).expect("the name is among the keys");
    let Some(stored) = Scalar::ALL.into_iter().find(|&scalar| dtype(scalar) == info.dtype) else {
        bail!(Data, "`{name}` holds {:?}, which Quern has no type for", info.dtype)
    };
    let (first, end) = info.data_offsets;
    reader.seek(SeekFrom::Start(start + first as u64)).map_err(damaged)?;
    let view = View::packed(stored, info.shape.clone())?;
    read_scalars(reader, (end - first) as u64, view)
}

/// Writes the members, with the notes of the `old` archive and the tensors they do not replace.
pub fn write(
    writer: &mut dyn Write,
    members: &[(&str, Tensor)],
    old: Option<File>,
) -> Result<(), Cause> {
    let (mut old_bytes, mut tensors, mut notes) = (Vec::new(), Vec::new(), None);
    if let Some(mut old) = old {
        old.read_to_end(&mut old_bytes)?;
        notes.clone_from(SafeTensors::read_metadata(&old_bytes).map_err(damaged)?.1.metadata());
        tensors = SafeTensors::deserialize(&old_bytes)?.tensors();
    }
    for (key, tensor) in members {
        check_key(Some(key))?;
        let view =
            TensorView::new(dtype(tensor.scalar()), tensor.shape().into(), tensor.as_bytes()?);
        tensors.retain(|(name, _)| name != key);
        tensors.push((key.to_string(), view?));
    }
    Ok(writer.write_all(&safetensors::serialize(tensors, notes)?)?)
}

fn dtype(scalar: Scalar) -> Dtype {
    match scalar {
        Scalar::Bool => Dtype::BOOL,
        Scalar::I8 => Dtype::I8,
        Scalar::I16 => Dtype::I16,
        Scalar::I32 => Dtype::I32,
        Scalar::I64 => Dtype::I64,
        Scalar::U8 => Dtype::U8,
        Scalar::U16 => Dtype::U16,
        Scalar::U32 => Dtype::U32,
        Scalar::U64 => Dtype::U64,
        Scalar::F16 => Dtype::F16,
        Scalar::F32 => Dtype::F32,
        Scalar::F64 => Dtype::F64,
        Scalar::BF16 => Dtype::BF16,
    }
}
