//! Reads 3D colour tables in the `.cube` format.

use std::error::Error;
use std::fs;
use std::path::Path;

use quern::Tensor;

/// The table as blue × green × red × 3, which is the order of the file's lines.
pub fn read(file: &Path) -> Result<Tensor, String> {
    let parsed = fs::read_to_string(file).map_err(Box::from).and_then(|text| parse(&text));
    parsed.map_err(|cause| format!("cannot read `{}`: {cause}", file.display()))
}

fn parse(text: &str) -> Result<Tensor, Box<dyn Error>> {
    let (mut size, mut colours) = (None, Vec::new());
    for line in text.lines().filter(|line| !line.trim_start().starts_with('#')) {
        let words: Vec<_> = line.split_whitespace().collect();
        match words[..] {
            [] | ["TITLE", ..] => {}
            ["LUT_3D_SIZE", number] => size = Some(number.parse()?),
            ["DOMAIN_MIN", ..] if triple(&words[1..]) == Some([0.0; 3]) => {}
            ["DOMAIN_MAX", ..] if triple(&words[1..]) == Some([1.0; 3]) => {}
            _ => {
                colours.extend(triple(&words).ok_or_else(|| format!("unsupported line `{line}`"))?)
            }
        }
    }
    let size = size.ok_or("it has no LUT_3D_SIZE")?;
    Ok(Tensor::from_slice([size, size, size, 3], &colours)?)
}

fn triple(words: &[&str]) -> Option<[f32; 3]> {
    let [red, green, blue] = words else { return None };
    Some([red.parse().ok()?, green.parse().ok()?, blue.parse().ok()?])
}
