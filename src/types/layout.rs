//! Layouts: a role for each axis of a tensor.

use std::fmt;
use std::str::FromStr;

use itertools::Itertools;

use super::serialise_as_text;

/// One distinct capital letter for each axis, outermost first, such as `NHWC`.
///
/// ```
/// let layout: quern::Layout = "NDHWC".parse()?;
/// assert_eq!(layout.dimension('D')?, 3);
/// assert_eq!(layout.stride('C')?, 0);
/// assert!(layout.dimension('X').is_err());
/// # Ok::<(), quern::LayoutError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout(String);

/// Why a layout is malformed, or cannot answer a question.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LayoutError {
    /// The text is not distinct capital letters.
    #[error("a layout is one distinct capital letter for each axis, found `{0}`")]
    Malformed(String),
    /// The layout has no axis with this role.
    #[error("layout {0} has no role {1}")]
    MissingRole(Layout, char),
    /// The first layout is not a reordering of the second.
    #[error("layout {0} does not have the same letters as {1}")]
    OtherRoles(Layout, Layout),
}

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
    pub fn dimension(&self, role: char) -> Result<usize, LayoutError> {
        let from_innermost = self.0.chars().rev().position(|letter| letter == role);
        from_innermost.ok_or_else(|| LayoutError::MissingRole(self.clone(), role))
    }

    /// Which stride steps along `role`, counting from 0 at the innermost.
    pub fn stride(&self, role: char) -> Result<usize, LayoutError> {
        self.dimension(role)
    }

    /// For each axis of `wanted`, the axis of this layout that has its role, both outermost first.
    pub(crate) fn permutation_to(&self, wanted: &Self) -> Result<Vec<usize>, LayoutError> {
        let axes = wanted.roles().map(|role| Some(self.rank() - 1 - self.dimension(role).ok()?));
        axes.collect::<Option<Vec<_>>>()
            .filter(|axes| axes.len() == self.rank())
            .ok_or_else(|| LayoutError::OtherRoles(self.clone(), wanted.clone()))
    }
}

impl FromStr for Layout {
    type Err = LayoutError;

    fn from_str(text: &str) -> Result<Self, LayoutError> {
        let capitals = !text.is_empty() && text.chars().all(|letter| letter.is_ascii_uppercase());
        if capitals && text.chars().all_unique() {
            Ok(Self(text.to_owned()))
        } else {
            Err(LayoutError::Malformed(text.to_owned()))
        }
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

serialise_as_text!(Layout);
