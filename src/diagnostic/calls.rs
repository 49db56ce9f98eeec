//! The calls that have been written out, so that a place in a helper can say how it was reached.

use super::Span;

/// The most calls shown for one place.
const SHOWN: usize = 12;

/// Identifies a call among [`Calls`]. The default is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct CallId(u32);

/// What each call calls, and where it stands, which may be in another.
#[derive(Clone, Debug, Default)]
pub struct Calls(Vec<(String, Span)>);

impl Calls {
    pub fn add(&mut self, callee: impl Into<String>, span: Span) -> CallId {
        self.0.push((callee.into(), span));
        CallId(self.0.len() as u32)
    }

    /// The calls that led to `span`, innermost first. A long chain loses its middle.
    pub fn chain(&self, span: Span) -> Vec<&(String, Span)> {
        let around = |span: Span| self.0.get((span.call.0 as usize).checked_sub(1)?);
        let mut chain: Vec<_> = std::iter::successors(around(span), |it| around(it.1)).collect();
        if chain.len() > SHOWN {
            chain.drain(SHOWN / 2..chain.len() - SHOWN / 2);
        }
        chain
    }
}
