//! The cases of `tests/hosts/cases.txt`.

use itertools::Itertools;
use pretty_assertions::assert_eq;
use quern::builtins::Type;
use quern::{ImageKind, Scalar, Tensor};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Project;

pub struct Case {
    pub entry: String,
    /// In the order declared, each with its argument's text if the case has one.
    pub parameters: Vec<(Parameter, Option<String>)>,
    /// The line that a host must print.
    pub outcome: String,
}

/// As in the signature's JSON.
#[derive(Clone, Deserialize)]
pub struct Parameter {
    pub name: String,
    pub kind: String,
    pub direction: String,
    pub image: Option<ImageKind>,
    element: Option<Type>,
    extents: Option<Vec<IgnoredAny>>,
    #[serde(rename = "struct")]
    pub record: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Entry {
    name: String,
    parameters: Vec<Parameter>,
}

#[derive(Deserialize)]
struct Signature {
    entries: Vec<Entry>,
}

pub fn all(project: &Project) -> Vec<Case> {
    let signature = project.run("quern build kernels.qn -O0 --emit json");
    let Signature { entries } = serde_json::from_str(&signature).unwrap();
    let text = project.read("cases.txt");
    let lines = text.lines().map(str::trim).filter(|it| !it.is_empty() && !it.starts_with('#'));
    let cases = lines.tuples().map(|(call, outcome)| {
        let (name, arguments) = call.split_once(' ').unwrap();
        let entry = entries.iter().find(|entry| entry.name == name).unwrap();
        let argument = |Parameter { name, .. }: &Parameter| {
            arguments.split(' ').find_map(|it| it.strip_prefix(&format!("{name}="))).map(Into::into)
        };
        Case {
            entry: name.to_owned(),
            parameters: entry.parameters.iter().map(|it| (it.clone(), argument(it))).collect(),
            outcome: outcome
                .strip_prefix("gives ")
                .map_or(outcome.into(), |it| gives(it.split(' '))),
        }
    });
    cases.collect()
}

/// How a host prints these `NAME=VALUE`s: each one's extents, and then its bytes in hex.
pub fn gives<'a>(outputs: impl Iterator<Item = &'a str>) -> String {
    let outputs = outputs.map(|output| {
        let tensor: Tensor = output.split_once('=').unwrap().1.parse().unwrap();
        let extents = tensor.shape().iter().map(|extent| format!("{extent},")).join("");
        format!(" {extents}{:02x}", tensor.as_bytes().unwrap().iter().format(""))
    });
    format!("gives{}", outputs.format(""))
}

/// Compares a host's output with the cases.
pub fn check(cases: &[Case], printed: &str) {
    assert_eq!(printed, cases.iter().map(|case| format!("{}\n", case.outcome)).join(""));
}

impl Case {
    /// The parameters in the order that hosts take them.
    pub fn in_host_order(&self) -> impl Iterator<Item = (&Parameter, Option<&str>)> {
        let parameters = self.parameters.iter().map(|(it, text)| (it, text.as_deref()));
        parameters.sorted_by_key(|(parameter, _)| parameter.direction == "out")
    }

    pub fn given(&self) -> impl Iterator<Item = (&Parameter, &str)> {
        self.in_host_order().filter_map(|(parameter, text)| Some((parameter, text?)))
    }

    pub fn written(&self) -> impl Iterator<Item = &Parameter> {
        self.parameters.iter().map(|(it, _)| it).filter(|it| it.direction != "in")
    }
}

impl Parameter {
    pub fn scalar(&self) -> Scalar {
        self.element.unwrap().scalar
    }

    pub fn is_struct_value(&self) -> bool {
        let is_one = self.extents.as_ref().is_some_and(Vec::is_empty);
        self.record.is_some() && is_one && self.direction == "in"
    }

    pub fn is_vector(&self) -> bool {
        self.element.unwrap().lanes > 1
    }
}

/// A tensor string's extents with commas between them, and its bytes.
pub fn shape_and_bytes(text: &str) -> (String, Vec<u8>) {
    let tensor: Tensor = text.parse().unwrap();
    (tensor.shape().iter().join(", "), tensor.as_bytes().unwrap().to_vec())
}
