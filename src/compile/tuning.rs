//! Schedules that were found by measuring, and their file format.

use std::collections::BTreeMap;
use std::mem;
use std::ops::Not;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::Choices;
use super::renumber::keys_since_version_1;
use crate::diagnostic::{Code, Diagnostic};
use crate::ir::{Hint, Module};
use crate::signature::{EntryKind, Interface, map_extent};
use crate::transform::stage::{Lineage, Part};
use crate::types::{Formula, MAX_RANK, Operator, Profile, Target};

/// The version of the format that this release writes. Version 1 has no fused stages, and
/// [counts the others](super::renumber) differently.
const VERSION: u32 = 2;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tuning {
    /// The newest first. Where two serve one launch, the first is used.
    pub results: Vec<Tuned>,
}

/// The best that was found for one entry point on one device, for arguments of about one size.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tuned {
    pub entry: String,
    pub device: String,
    pub target: Target,
    /// What was scheduled for. A result without one serves every profile of its target.
    pub profile: Option<Profile>,
    /// The least and greatest value of each extent.
    pub sizes: BTreeMap<String, [i32; 2]>,
    /// The settings of each stage that was improved, by the numbers of its stages in the source.
    pub stages: BTreeMap<String, Vec<Hint>>,
    /// Whether those are the numbers of version 1, which only the program can translate.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub from_version_1: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct File<T> {
    version: u32,
    results: T,
}

/// All that every version of the format is sure to have.
#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

impl Tuning {
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim_start_matches('\u{feff}');
        let malformed = |cause| format!("not a tuning file: {cause}");
        let Versioned { version } = serde_json::from_str(text).map_err(malformed)?;
        if !(1..=VERSION).contains(&version) {
            return Err(format!(
                "the tuning file has version {version}, and this release reads up to version {VERSION}"
            ));
        }
        let File { results, .. } = serde_json::from_str(text).map_err(malformed)?;
        let mut tuning = Self { results };
        tuning.results.iter_mut().for_each(|it| it.from_version_1 |= version == 1);
        tuning.results.iter().try_for_each(Tuned::check_can_serve).map(|()| tuning)
    }

    /// What is wrong with the names in it. One file may serve several programs, so a result for
    /// some other entry point is no error.
    pub(super) fn unknown_names(&self, module: &Module) -> Vec<Diagnostic> {
        let problems = self.results.iter().filter_map(|tuned @ Tuned { entry: name, .. }| {
            let Some(entry) = module.entries.iter().find(|it| it.interface.name == *name) else {
                let message = format!("the tuning for `{name}` is never used");
                return Some(
                    Diagnostic::new(Code::Unused, message).note("no entry point has that name"),
                );
            };
            let unknown = tuned.sizes.keys().find(|size| !has_size(&entry.interface, size))?;
            Some(misfit(format!("`{name}` has no extent `{unknown}`")))
        });
        problems.unique_by(|problem| problem.message.clone()).collect()
    }

    /// The results for one entry point, by today's numbers for its `parts`.
    pub(super) fn for_entry(&self, entry: &str, parts: &[Part]) -> Self {
        let mut results = self.results.iter().filter(|it| it.entry == entry).cloned().collect_vec();
        for Tuned { stages, .. } in results.iter_mut().filter(|it| it.from_version_1) {
            let keys = keys_since_version_1(parts);
            let renumber = |(key, hints)| (keys.get(&key).cloned().unwrap_or(key), hints);
            *stages = mem::take(stages).into_iter().map(renumber).collect();
        }
        Self { results }
    }

    fn stages_of<'t>(&'t self, entry: &'t str) -> impl Iterator<Item = &'t str> {
        let results = self.results.iter().filter(move |tuned| tuned.entry == entry);
        results.flat_map(|tuned| tuned.stages.keys()).map(String::as_str)
    }

    pub(super) fn has_stage(&self, entry: &str, key: &str) -> bool {
        self.stages_of(entry).contains(key)
    }

    /// Refuses settings for a stage that the entry point does not have. Those for a fused stage are not
    /// refused just because its parts were left apart.
    pub(super) fn check_stages(&self, entry: &str, stages: &[Choices]) -> Result<(), Diagnostic> {
        let count = stages.iter().flat_map(|it| it.lineage.sources()).copied().max().unwrap_or(0);
        let exists = |key: &str| {
            Lineage::sources_in(key)
                .is_some_and(|all| all.iter().all(|it| (1..=count).contains(it)))
        };
        match self.stages_of(entry).find(|key| !exists(key)) {
            Some(stage) => Err(misfit(format!("`{entry}` has no stage {stage}"))),
            None => Ok(()),
        }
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

fn has_size(interface: &Interface, name: &str) -> bool {
    let is_map = matches!(interface.kind, EntryKind::Map { .. });
    interface
        .parameters
        .iter()
        .any(|it| it.name == name || it.kind.extents().contains(&Formula::name(name)))
        || (is_map && (0..MAX_RANK).any(|dimension| map_extent(dimension) == name))
}

pub(super) fn misfit(problem: String) -> Diagnostic {
    let message = format!("the tuning does not fit the program: {problem}");
    Diagnostic::new(Code::InvalidSchedule, message).hint("run `quern tune` again")
}

impl Tuned {
    /// Refuses a result that no launch of any program could use.
    fn check_can_serve(&self) -> Result<(), String> {
        let Self { entry, target, .. } = self;
        if let Some(profile) = self.profile.filter(|profile| profile.target() != *target) {
            return Err(format!(
                "the result for `{entry}` has the profile `{profile}` of another target"
            ));
        }
        match self.sizes.iter().find(|(_, [least, greatest])| least > greatest) {
            Some((name, _)) => Err(format!(
                "the result for `{entry}` has no sizes for `{name}`: the least comes first"
            )),
            None => Ok(()),
        }
    }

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
    fn a_result_that_could_never_be_used_is_refused() {
        for (fields, cause) in [
            (r#""sizes": {}, "stages": {}, "profle": "amd""#, "unknown field `profle`"),
            (r#""sizes": {}, "stages": {}, "profile": "avx2""#, "`avx2` of another target"),
            (r#""sizes": {"N": [9, 3]}, "stages": {}"#, "no sizes for `N`"),
        ] {
            let result = format!(r#"{{"entry": "f", "device": "d", "target": "gpu", {fields}}}"#);
            let error =
                Tuning::parse(&format!(r#"{{"version": 1, "results": [{result}]}}"#)).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn a_newer_file_is_refused_by_its_version() {
        let error = Tuning::parse(r#"{"version": 3, "results": {}, "new": 1}"#).unwrap_err();
        assert_eq!(error, "the tuning file has version 3, and this release reads up to version 2");
    }
}
