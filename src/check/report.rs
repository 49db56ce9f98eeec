//! Collects diagnostics and symbols, so that code which is checked many times says each thing once.

use std::collections::HashSet;
use std::mem;
use std::rc::Rc;

use super::instance::Generic;
use super::program::Program;
use super::{Checked, Reported};
use crate::diagnostic::{CallId, Code, Diagnostic, Span};
use crate::syntax::tree::Name;

/// The errors reported before the checker falls silent.
const ERRORS: usize = 100;

/// The circumstances of the code being checked.
#[derive(Clone, Default)]
pub struct Context<'t> {
    pub generics: Rc<[(&'t Name, Checked<Generic>)]>,
    pub call: CallId,
    /// Whether it has been checked before, which gave its symbols and its warnings.
    pub is_repeat: bool,
    pub voice: Voice,
}

/// Which errors are of help.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Voice {
    #[default]
    All,
    /// The types of a generic are not known, but a name that means nothing is wrong for any.
    Names,
    /// The structure of the code is a guess, or it is only being tried.
    None,
}

#[derive(Default)]
pub struct Log {
    pub diagnostics: Vec<Diagnostic>,
    seen: HashSet<(Code, String, Option<Span>)>,
    shown: usize,
}

impl<'t> Program<'t> {
    pub fn in_context<T>(&mut self, context: Context<'t>, check: impl FnOnce(&mut Self) -> T) -> T {
        let outer = mem::replace(&mut self.context, context);
        let result = check(self);
        self.context = outer;
        result
    }

    /// As [`Self::in_context`], where what cannot be checked is no error.
    pub fn tentatively<T>(
        &mut self,
        context: Context<'t>,
        check: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let errors = self.errors;
        let result = self.in_context(context, check);
        self.errors = errors;
        result
    }

    /// A span of the code being checked, with the calls that led there, unless it has its own.
    pub fn here(&self, span: Span) -> Span {
        if span.call == CallId::default() { span.within(self.context.call) } else { span }
    }

    pub fn mention(&mut self, span: Span, definition: usize) {
        self.symbols.definitions[definition].is_used = true;
        if !self.context.is_repeat {
            self.symbols.uses.push((span, definition));
        }
    }

    /// As [`Self::mention`], for the field or the generic whose name is `defined` there.
    pub fn mention_member(&mut self, span: Span, defined: Span) {
        self.symbols.member_at(defined).inspect(|&id| self.mention(span, id));
    }

    /// Whether another error would be of no help.
    pub fn is_silent(&self) -> bool {
        self.context.voice == Voice::None || self.log.shown >= ERRORS
    }

    pub fn report(&mut self, error: Diagnostic) -> Reported {
        let is_certain = self.context.voice == Voice::All || error.code == Code::UnknownName;
        if is_certain && !self.is_silent() {
            let is_last = self.log.shown + 1 == ERRORS;
            let error = if is_last { error.note("later errors are not shown") } else { error };
            self.log.shown += usize::from(self.log(error));
        }
        self.spoilt()
    }

    /// Notes that something could not be checked, because of an error that is reported elsewhere.
    pub fn spoilt(&mut self) -> Reported {
        self.errors += 1;
        Reported
    }

    /// Warns of something that the text alone shows.
    pub fn warn(&mut self, warning: Diagnostic) {
        if self.context.voice == Voice::All && !self.context.is_repeat {
            self.log.diagnostics.push(warning);
        }
    }

    /// Adds a diagnostic, with the calls that led to it, unless another call has given it already.
    pub fn log(&mut self, mut diagnostic: Diagnostic) -> bool {
        let is_new = self.log.seen.insert(diagnostic.identity());
        if let Some((span, _)) = diagnostic.labels.first_mut() {
            *span = self.here(*span);
        }
        self.log.diagnostics.extend(is_new.then_some(diagnostic));
        is_new
    }

    /// Takes back the latest diagnostic, if it is this one, since a better one is coming.
    pub fn retract(&mut self, code: Code, span: Span) {
        self.log.diagnostics.pop_if(|latest| latest.code == code && latest.span() == Some(span));
    }
}
