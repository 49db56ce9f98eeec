//! Schedules that were found by measuring, and their file format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::ir::Hint;
use crate::types::{Formula, Operator, Target};

/// The version of the format that this release writes.
const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tuning {
    /// The newest first. Where two serve one launch, the first is used.
    pub results: Vec<Tuned>,
}

/// The best that was found for one entry point on one device, for arguments of about one size.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tuned {
    pub entry: String,
    pub device: String,
    pub target: Target,
    /// The least and greatest value of each extent.
    pub sizes: BTreeMap<String, [i32; 2]>,
    /// The settings of each stage that was improved, by its number.
    pub stages: BTreeMap<usize, Vec<Hint>>,
}

#[derive(Serialize, Deserialize)]
struct File<T> {
    version: u32,
    results: T,
}

impl Tuning {
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim_start_matches('\u{feff}');
        let malformed = |cause| format!("not a tuning file: {cause}");
        let File::<serde::de::IgnoredAny> { version, .. } =
            serde_json::from_str(text).map_err(malformed)?;
        if version != VERSION {
            return Err(format!(
                "the tuning file has version {version}, and this release reads version {VERSION}"
            ));
        }
        let File { results, .. } = serde_json::from_str(text).map_err(malformed)?;
        Ok(Self { results })
    }

    pub fn to_json(&self) -> String {
        let file = File { version: VERSION, results: &self.results };
        serde_json::to_string_pretty(&file).expect("tuning is plain data") + "\n"
    }

    /// Adds a result, in place of any for the same entry point, device and sizes.
    pub fn record(&mut self, tuned: Tuned) {
        self.results.retain(|old| {
            (&old.entry, &old.device, old.target, &old.sizes)
                != (&tuned.entry, &tuned.device, tuned.target, &tuned.sizes)
        });
        self.results.insert(0, tuned);
    }
}

impl Tuned {
    /// The extents that lie around the same power of two as `extent`.
    pub fn size_class(extent: i32) -> [i32; 2] {
        if extent <= 2 {
            return [extent; 2];
        }
        let least = 3_i64 << (extent / 3).ilog2();
        [least, 2 * least - 1].map(|bound| bound.try_into().unwrap_or(i32::MAX))
    }

    /// The extents that have only one value, and the conditions on the others.
    pub fn limits(&self) -> (Vec<(String, i32)>, Vec<Formula>) {
        let (mut constants, mut conditions) = (Vec::new(), Vec::new());
        for (name, &[least, greatest]) in &self.sizes {
            if least == greatest {
                constants.push((name.clone(), least));
            } else {
                let bounds = [(Operator::Ge, least), (Operator::Le, greatest)];
                conditions.extend(bounds.map(|(operator, bound)| {
                    Formula::name(name).apply(operator, i64::from(bound))
                }));
            }
        }
        (constants, conditions)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use pretty_assertions::assert_eq;

    #[test]
    fn sizes_near_a_power_of_two_share_a_class() {
        assert_eq!([768, 1000, 1024, 1535].map(Tuned::size_class), [[768, 1535]; 4]);
        assert_eq!(
            [0, 1, 2, 3, 6].map(Tuned::size_class),
            [[0, 0], [1, 1], [2, 2], [3, 5], [6, 11]]
        );
        assert_eq!(Tuned::size_class(i32::MAX), [3 << 29, i32::MAX]);
    }

    #[test]
    fn a_newer_file_is_refused_by_its_version() {
        let error = Tuning::parse(r#"{"version": 2, "results": {"new": "shape"}}"#).unwrap_err();
        assert_eq!(error, "the tuning file has version 2, and this release reads version 1");
    }
}
