//! NumPy's `.npy` arrays and `.npz` archives.

use std::fs::File;
use std::io::{BufReader, Read, Seek, Write};

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::npy_header::Header;
use super::{Cause, choose, damaged, read_scalars, without_bf16};
use crate::error::Result;
use crate::tensor::Tensor;
use crate::types::View;

/// What follows the key in the name of an archive's member.
const MEMBER: &str = ".npy";

/// Reads an array of `length` bytes in all. One in Fortran order stays so, as a transposed view.
pub fn read_array(reader: &mut dyn Read, length: u64) -> Result<Tensor> {
    let mut reader = reader.take(length);
    let Header { scalar, is_swapped, is_fortran, mut shape } = Header::read(&mut reader)?;
    if is_fortran {
        shape.reverse();
    }
    let available = reader.limit();
    let mut tensor = read_scalars(&mut reader, available, View::packed(scalar, shape)?)?;
    if is_swapped {
        tensor.buffer_mut().chunks_exact_mut(scalar.size()).for_each(<[u8]>::reverse);
    }
    Ok(if is_fortran { tensor.transpose() } else { tensor })
}

pub fn read_archive(reader: impl Read + Seek, key: Option<&str>) -> Result<Tensor> {
    let mut archive = ZipArchive::new(reader).map_err(damaged)?;
    let names = archive.file_names().collect::<Result<Vec<_>, _>>().map_err(damaged)?;
    let keys = names.iter().filter_map(|name| name.strip_suffix(MEMBER)).map(str::to_owned);
    let name = choose(keys.collect(), key)? + MEMBER;
    let mut member = archive.by_name(&name).map_err(damaged)?;
    let length = member.size();
    let tensor = read_array(&mut member, length)?;
    // Reaching the end is what has the checksum verified.
    member.read(&mut [0]).map(|_| tensor).map_err(damaged)
}

pub fn write_array(writer: &mut dyn Write, tensor: &Tensor) -> Result<(), Cause> {
    let tensor = without_bf16(tensor)?;
    Header::write(writer, tensor.scalar(), tensor.shape())?;
    Ok(writer.write_all(tensor.as_bytes()?)?)
}

/// Writes the members, after those of the `old` archive that they do not replace.
pub fn write_archive(
    writer: impl Write + Seek,
    members: &[(&str, Tensor)],
    old: Option<File>,
) -> Result<(), Cause> {
    let mut archive = ZipWriter::new(writer);
    if let Some(old) = old {
        let mut old = ZipArchive::new(BufReader::new(old)).map_err(damaged)?;
        for index in 0..old.len() {
            let kept = old.by_index_raw(index)?;
            let name = kept.name()?;
            if members.iter().all(|(key, _)| name.strip_suffix(MEMBER) != Some(key)) {
                archive.raw_copy_file(kept)?;
            }
        }
    }
    for (key, tensor) in members {
        let tensor = &without_bf16(tensor)?;
        let options = SimpleFileOptions::default()
            .compression_method(CompressionMethod::Stored)
            .last_modified_time(Default::default())
            .large_file(tensor.as_bytes()?.len() > i32::MAX as usize);
        archive.start_file(format!("{key}{MEMBER}"), options)?;
        write_array(&mut archive, tensor)?;
    }
    archive.finish()?;
    Ok(())
}
