//! Checking, saving and printing what a run gave.

use std::collections::HashMap;

use clap::Args;
use itertools::Itertools;

use super::inputs::{InputFlags, assign, is_bare};
use super::{Workload, structs};
use crate::cli::value::{self, PrintFlags};
use crate::cli::{Failure, files};
use crate::error::Result;
use crate::signature::{Interface, Record};
use crate::tensor::files::{Address, save_all};
use crate::tensor::{Tensor, Tolerance};

/// The written parameters by name, in their order.
pub type Results = Vec<(String, Tensor)>;

#[derive(Args, Clone)]
#[command(next_help_heading = "Results")]
pub struct ResultFlags {
    /// Save an output: .npy, .npz, .safetensors, .png, .jpg, .txt, or .bin for raw bytes
    #[arg(short = 'o', long = "output", value_name = "NAME=@FILE")]
    outputs: Vec<String>,
    /// Fail unless an output has this value
    #[arg(long = "expect", value_name = "NAME=VALUE", allow_hyphen_values = true)]
    expectations: Vec<String>,
    /// Also run the reference device, and fail unless it agrees
    #[arg(long)]
    pub verify: bool,
    /// The error that a float may have [default: 1e-4, or 1e-2 for f16 and bf16]
    #[arg(long, value_name = "ERROR", value_parser = tolerance, allow_hyphen_values = true)]
    atol: Option<f64>,
    /// The further error that it may have, as a share of its expected size [default: the same]
    #[arg(long, value_name = "SHARE", value_parser = tolerance, allow_hyphen_values = true)]
    rtol: Option<f64>,
    #[command(flatten)]
    print: PrintFlags,
}

/// What is to become of the results. It is made before the run, so that mistakes cost no time.
pub(super) struct Judge {
    pub flags: ResultFlags,
    /// One for each result.
    destinations: Vec<Option<Address>>,
    expected: Results,
    /// For each result that holds structs, by its name.
    records: HashMap<String, Record>,
}

impl ResultFlags {
    /// Where each parameter is to be saved.
    pub(super) fn destinations(&self, interface: &Interface) -> Result<Vec<Option<Address>>> {
        let written = interface.parameters.iter().filter(|it| it.direction.is_written());
        let names = written.map(|parameter| parameter.name.as_str()).collect_vec();
        let mut files = assign("--output", &self.outputs, &names, 0..names.len())?.into_iter();
        let each = interface.parameters.iter().map(|parameter| {
            let file = parameter.direction.is_written().then(|| files.next()).flatten().flatten();
            let address = file.map(value::address).transpose()?;
            let address = address.filter(|address| !files::is_standard_stream(&address.path));
            Ok(address.map(|address| address.or_key(&parameter.name)))
        });
        each.collect()
    }

    pub(super) fn judge(
        &self,
        workload: &Workload,
        mut saved: Vec<Option<Address>>,
        reader: &InputFlags,
    ) -> Result<Judge> {
        let names = workload.outputs().map(|(_, it, _)| it.name.as_str()).collect_vec();
        let texts = assign("--expect", &self.expectations, &names, 0..names.len())?;
        let (destinations, expected, records) = Default::default();
        let mut judge = Judge { flags: self.clone(), destinations, expected, records };
        for ((position, parameter, output), text) in workload.outputs().zip(texts) {
            let name = &parameter.name;
            match &saved[position] {
                Some(address) => address.check_can_hold(output.view())?,
                None => self.print.check(output)?,
            }
            judge.destinations.push(saved[position].take());
            judge.records.extend(parameter.record.clone().map(|record| (name.clone(), record)));
            let Some(text) = text else { continue };
            if let Some(record) = parameter.record.as_ref().filter(|_| structs::is_json(text)) {
                judge.expected.push((name.clone(), structs::from_json(record, name, text)?));
                continue;
            }
            let mut loaded = reader.load(text, &format!("--expect {name}"), output.scalar())?;
            if let (true, &[_, _, channels @ (3 | 4)]) = (loaded.is_picture, output.shape()) {
                loaded.tensor = loaded.tensor.widen_picture(channels)?;
            }
            let mut expected = reader.convert(name, loaded, output.scalar())?;
            // Numbers with no nesting are the elements in order, or else they repeat.
            if is_bare(text, output.scalar()) && expected.shape().len() <= 1 {
                let shape = output.shape();
                expected = expected.reshape(shape).or_else(|_| expected.broadcast(shape))?;
            }
            judge.expected.push((name.clone(), expected));
        }
        Ok(judge)
    }
}

impl Judge {
    pub fn check_expectations(&self, results: &Results) -> Result<(), Failure> {
        self.compare(results, &self.expected, "--expect")
    }

    pub fn compare(&self, found: &Results, expected: &Results, whose: &str) -> Result<(), Failure> {
        let differences = found.iter().filter_map(|(name, found)| {
            let (_, expected) = expected.iter().find(|(other, _)| other == name)?;
            let tolerance = |scalar| Tolerance {
                absolute: self.flags.atol.unwrap_or(Tolerance::usual(scalar).absolute),
                relative: self.flags.rtol.unwrap_or(Tolerance::usual(scalar).relative),
            };
            let outcome = match self.records.get(name) {
                Some(record) => structs::compare(record, [found, expected], tolerance),
                None => found.compare(expected, tolerance(found.scalar())),
            };
            let difference = outcome.err()?;
            Some(format!("`{name}` does not match {whose}: {difference}"))
        });
        match differences.collect_vec() {
            differences if differences.is_empty() => Ok(()),
            differences => Err(Failure::Input(differences.join("\nerror: "))),
        }
    }

    pub fn deliver(&self, results: &Results, print: bool) -> Result<(), Failure> {
        let pairs = || results.iter().zip(&self.destinations);
        let saved = pairs().filter_map(|((_, tensor), at)| Some((at.clone()?, tensor.clone())));
        save_all(&saved.collect_vec())?;
        let mut printed = pairs().filter(|(_, address)| print && address.is_none());
        printed
            .try_for_each(|((name, tensor), _)| self.flags.print.print(&format!("{name}="), tensor))
    }
}

fn tolerance(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|&value| value >= 0.0).ok_or("expected a number that is not negative")
}
