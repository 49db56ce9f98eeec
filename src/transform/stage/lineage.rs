//! Which stages of the source a stage does the work of, and what was done to them.

use itertools::Itertools;

#[derive(Clone, Default)]
pub struct Lineage {
    /// In order, counted from 1.
    sources: Vec<usize>,
    /// Sets it apart, if it is only the rim of a stencil.
    rim: Option<usize>,
    /// What was done before scheduling, in words, with what prevented more.
    pub account: Vec<String>,
}

impl Lineage {
    pub(super) fn of_source(number: usize) -> Self {
        Self { sources: vec![number], ..Self::default() }
    }

    /// That of a stage made from others, with `deed` added to their accounts. It is a rim if the last is.
    pub fn joined<'l>(parts: impl IntoIterator<Item = &'l Self>, deed: String) -> Self {
        let parts = parts.into_iter().collect_vec();
        let account = parts.iter().flat_map(|it| it.account.clone()).chain([deed]);
        Self {
            sources: parts.iter().flat_map(|it| it.sources.clone()).sorted().dedup().collect(),
            rim: parts.last().and_then(|it| it.rim),
            account: account.unique().collect(),
        }
    }

    /// That of a stage that runs others as they are, and so need not repeat their accounts.
    pub fn enclosing<'l>(parts: impl IntoIterator<Item = &'l Self>, deed: String) -> Self {
        Self { account: vec![deed], rim: None, ..Self::joined(parts, String::new()) }
    }

    /// That of one of its rims.
    pub fn rim(&self, number: usize, deed: String) -> Self {
        Self { sources: self.sources.clone(), rim: Some(number), account: vec![deed] }
    }

    pub fn is_rim(&self) -> bool {
        self.rim.is_some()
    }

    pub fn sources(&self) -> &[usize] {
        &self.sources
    }

    /// What tuning knows the stage by, such as `2` or `1+2+3`.
    pub fn key(&self) -> String {
        let rim = self.rim.map(|number| format!(" rim {number}"));
        self.sources.iter().join("+") + &rim.unwrap_or_default()
    }

    /// The stages of the source that a key names, if it is one.
    pub fn sources_in(key: &str) -> Option<Vec<usize>> {
        let numbers = key.split_once(" rim ").map_or(key, |(numbers, _)| numbers);
        numbers.split('+').map(|number| number.parse().ok()).collect()
    }
}
