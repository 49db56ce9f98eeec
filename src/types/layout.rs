//! Layouts: a role for each axis of a tensor.

use std::fmt;
use std::str::FromStr;

use itertools::Itertools;

use super::serialise_as_text;
use crate::error::{Error, Result, bail, error};

/// One distinct capital letter for each axis, outermost first, such as `NHWC`.
///
/// ```
/// let layout: quern::Layout = "NDHWC".parse()?;
/// assert_eq!(layout.dimension('D')?, 3);
/// assert_eq!(layout.stride('C')?, 0);
/// assert!(layout.dimension('X').is_err());
/// # Ok::<(), quern::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout(String);

impl Layout {
    /// The roles, outermost first.
    pub fn roles(&self) -> impl Iterator<Item = char> {
        self.0.chars()
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.0.len()
    }

    /// Which dimension has `role`, counting from 0 at the innermost.
    pub fn dimension(&self, role: char) -> Result<usize> {
        let from_innermost = self.0.chars().rev().position(|letter| letter == role);
        from_innermost.ok_or_else(|| error!(Data, "layout {self} has no role {role}"))
    }

    /// Which stride steps along `role`, counting from 0 at the innermost.
    pub fn stride(&self, role: char) -> Result<usize> {
        self.dimension(role)
    }

    /// For each axis of `wanted`, the axis of this layout that has its role, both outermost first.
    pub(crate) fn permutation_to(&self, wanted: &Self) -> Result<Vec<usize>> {
        let axes = wanted.roles().map(|role| Some(self.rank() - 1 - self.dimension(role).ok()?));
        axes.collect::<Option<Vec<_>>>()
            .filter(|axes| axes.len() == self.rank())
            .ok_or_else(|| error!(Data, "layout {self} does not have the same letters as {wanted}"))
    }
}

impl FromStr for Layout {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let capitals = !text.is_empty() && text.chars().all(|letter| letter.is_ascii_uppercase());
        if !capitals || !text.chars().all_unique() {
            bail!(Data, "a layout is one distinct capital letter for each axis, found `{text}`");
        }
        Ok(Self(text.to_owned()))
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

serialise_as_text!(Layout);
