//! One row of the table, and the words in which rows are written.

use std::borrow::Cow;
use std::fmt;
use std::sync::OnceLock;

use itertools::Itertools;

use super::evaluate::Evaluator;
use super::form::{Domain, Form};
use super::{CType, Effect, ImageOperation, Kind, Overload};

/// Everything about one built-in function.
pub(super) struct Row {
    pub name: Cow<'static, str>,
    pub summary: &'static str,
    pub kind: Kind,
    pub effect: Effect,
    pub uniformity: Uniformity,
    pub can_fault: bool,
    pub extension: Option<&'static str>,
    pub accuracy: Accuracy,
    pub evaluator: Option<Evaluator>,
    /// A read is listed as unsampled: the overload decides.
    pub image: Option<ImageOperation>,
    forms: Vec<(Language, Form)>,
    overloads: OnceLock<Vec<Overload>>,
    prototypes: OnceLock<Vec<Prototype>>,
}

/// The parameters and the result of an OpenCL overload.
pub(super) type Prototype = (Vec<CType>, CType);

/// How far OpenCL lets a float result be from the exact one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Accuracy {
    /// Exact or correctly rounded, or not a float.
    Exact,
    /// Within so many units in the last place.
    Ulps(u32),
    /// As its defining formula gives, with a rounding at each step.
    Formula,
    /// The device decides.
    Unspecified,
}

impl fmt::Display for Accuracy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exact => f.write_str("none"),
            Self::Ulps(count) => write!(f, "{count} ulp"),
            Self::Formula => f.write_str("formula"),
            Self::Unspecified => f.write_str("any"),
        }
    }
}

/// When the work-items of a group all get the same result.
#[derive(Clone, Copy, Debug)]
pub(super) enum Uniformity {
    Never,
    /// When they agree on the arguments from this position on.
    WithArgumentsFrom(usize),
}

#[derive(Clone, Copy, PartialEq)]
enum Language {
    Quern,
    OpenCl,
    Both,
}

impl Row {
    /// A pure, exact function with no overloads yet.
    pub fn new(kind: Kind, name: impl Into<Cow<'static, str>>, summary: &'static str) -> Self {
        Self {
            name: name.into(),
            summary,
            kind,
            effect: Effect::Pure,
            uniformity: Uniformity::WithArgumentsFrom(0),
            can_fault: false,
            extension: None,
            accuracy: Accuracy::Exact,
            evaluator: None,
            image: None,
            forms: Vec::new(),
            overloads: OnceLock::new(),
            prototypes: OnceLock::new(),
        }
    }

    /// Adds overloads that the two languages share.
    pub fn both(self, text: impl Into<Cow<'static, str>>, domain: Domain) -> Self {
        self.form(Language::Both, text.into(), domain)
    }

    pub fn quern(self, text: impl Into<Cow<'static, str>>, domain: Domain) -> Self {
        self.form(Language::Quern, text.into(), domain)
    }

    pub fn opencl(self, text: impl Into<Cow<'static, str>>, domain: Domain) -> Self {
        self.form(Language::OpenCl, text.into(), domain)
    }

    fn form(mut self, language: Language, text: Cow<'static, str>, domain: Domain) -> Self {
        self.forms.push((language, Form { text, domain }));
        self
    }

    pub fn is(self, evaluator: Evaluator) -> Self {
        Self { evaluator: Some(evaluator), ..self }
    }

    pub fn within(self, accuracy: Accuracy) -> Self {
        Self { accuracy, ..self }
    }

    pub fn does(self, effect: Effect) -> Self {
        Self { effect, ..self }
    }

    pub fn varying(self) -> Self {
        Self { uniformity: Uniformity::Never, ..self }
    }

    /// The result is uniform even where the first argument is not.
    pub fn combining(self) -> Self {
        Self { uniformity: Uniformity::WithArgumentsFrom(1), ..self }
    }

    pub fn faulting(self) -> Self {
        Self { can_fault: true, ..self }
    }

    pub fn needs(self, extension: &'static str) -> Self {
        Self { extension: Some(extension), ..self }
    }

    pub fn on_images(self, operation: ImageOperation) -> Self {
        Self { image: Some(operation), ..self }
    }

    pub fn is_in_quern(&self) -> bool {
        self.quern_forms().next().is_some()
    }

    pub fn quern_forms(&self) -> impl Iterator<Item = &Form> {
        self.forms_except(Language::OpenCl)
    }

    fn forms_except(&self, other: Language) -> impl Iterator<Item = &Form> {
        self.forms.iter().filter(move |(language, _)| *language != other).map(|(_, form)| form)
    }

    pub fn overloads(&self) -> &[Overload] {
        self.overloads
            .get_or_init(|| self.quern_forms().flat_map(Form::overloads).unique().collect())
    }

    pub fn prototypes(&self) -> &[Prototype] {
        self.prototypes.get_or_init(|| {
            self.forms_except(Language::Quern).flat_map(Form::prototypes).unique().collect()
        })
    }
}
