//! Schedules that were found by measuring, and their file format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::ir::Hint;
use crate::types::{Formula, Operator, Profile, Target};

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
    /// What was scheduled for. A result without one serves every profile of its target.
    pub profile: Option<Profile>,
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

    /// The results that serve `profile`. A target's general profile takes all of that target's,
    /// so that a default bundle gains from tuning on any device.
    pub fn for_profile(&self, profile: Profile) -> Self {
        let serves = |tuned: &&Tuned| {
            tuned.target == profile.target()
                && (profile == profile.general() || tuned.profile.is_none_or(|it| it == profile))
        };
        Self { results: self.results.iter().filter(serves).cloned().collect() }
    }

    /// Adds a result, in place of any for the same entry point, device, profile and sizes.
    pub fn record(&mut self, tuned: Tuned) {
        self.results.retain(|old| {
            (&old.entry, &old.device, old.target, &old.sizes)
                != (&tuned.entry, &tuned.device, tuned.target, &tuned.sizes)
                || old.profile.is_some_and(|profile| Some(profile) != tuned.profile)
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
    fn a_result_serves_its_profile_and_the_general_one_or_else_its_whole_target() {
        let served = |profile: &str| {
            let result =
                r#""entry": "f", "device": "d", "sizes": {}, "stages": {}, "target": "gpu""#;
            let file = format!(r#"{{"version": 1, "results": [{{{result}{profile}}}]}}"#);
            let tuning = Tuning::parse(&file).unwrap();
            [Profile::Amd, Profile::Gpu, Profile::Nvidia, Profile::Cpu]
                .map(|profile| tuning.for_profile(profile).results.len())
        };
        assert_eq!(served(r#", "profile": "amd""#), [1, 1, 0, 0]);
        assert_eq!(served(""), [1, 1, 1, 0]);
    }

    #[test]
    fn a_newer_file_is_refused_by_its_version() {
        let error = Tuning::parse(r#"{"version": 2, "results": {"new": "shape"}}"#).unwrap_err();
        assert_eq!(error, "the tuning file has version 2, and this release reads version 1");
    }
}
