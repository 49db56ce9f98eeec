//! The flags that every compiling command shares.

use std::path::PathBuf;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::Failure;
use crate::compile::{Options, Tuning};
use crate::ir::Trace;
use crate::types::{FloatMode, MatrixUnits, Profile, Target};

#[derive(Args, Clone)]
#[command(next_help_heading = "Compiling")]
pub struct CompileFlags {
    /// Override a `const` or a `type`, or define a macro of OpenCL C. With no value, it is true
    #[arg(short = 'D', long = "define", value_name = "NAME[=VALUE]", value_parser = definition)]
    defines: Vec<(String, Option<String>)>,
    /// Look for imports in this folder too
    #[arg(short = 'I', long = "include", value_name = "DIR")]
    include: Vec<PathBuf>,
    /// How freely floating-point arithmetic may be rearranged
    #[arg(long, value_name = "MODE", default_value = "default", value_parser = choice(FLOAT_MODES))]
    float: FloatMode,
    /// Leave out the checks that kernels would make as they run
    #[arg(long)]
    unchecked: bool,
    /// 0 gives each iteration its own work-item, with no scheduling
    #[arg(short = 'O', value_name = "LEVEL", default_value = "1", value_parser = choice(LEVELS))]
    schedule: std::primitive::bool,
    /// Leave every stage as it is written, with no fusion
    #[arg(long)]
    no_fusion: bool,
    /// The devices to schedule for. Repeat it for a bundle or bindings that hold several
    /// [default: cpu, both cpu and gpu where several fit, or the device's when running]
    #[arg(long = "profile", value_name = "PROFILE", value_parser = profile())]
    pub profiles: Vec<Profile>,
    /// The same, for any CPU or any GPU
    #[arg(long, value_parser = choice(TARGETS), conflicts_with = "profiles")]
    target: Option<Target>,
    /// Add variants that multiply on a GPU's matrix units, or on a portable stand-in for them
    #[arg(long, value_name = "HOW", value_parser = choice(MATRIX_UNITS))]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "native")]
    matrix_units: Option<MatrixUnits>,
    /// Add variants in which an extent or an `i32` parameter is a constant
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment::<i32>)]
    specialize: Vec<(String, i32)>,
    /// Add variants with the schedules in this file, which `quern tune --save` writes
    #[arg(long, value_name = "FILE", value_parser = tuning_file)]
    tuning: Option<Tuning>,
    /// Print Quern's own IR after each pass, on standard error
    #[arg(long)]
    print_passes: bool,
    /// Let each variant run at any size that it is right for, however slowly
    #[arg(long)]
    any_size: bool,
}

const FLOAT_MODES: &[(&str, FloatMode)] =
    &[("default", FloatMode::Default), ("strict", FloatMode::Strict), ("fast", FloatMode::Fast)];
const MATRIX_UNITS: &[(&str, MatrixUnits)] =
    &[("native", MatrixUnits::Native), ("portable", MatrixUnits::Portable)];
const LEVELS: &[(&str, bool)] = &[("0", false), ("1", true)];
const TARGETS: &[(&str, Target)] = &[("cpu", Target::Cpu), ("gpu", Target::Gpu)];

impl CompileFlags {
    /// Those that were asked for, by either flag.
    pub fn all_profiles(&self) -> Vec<Profile> {
        self.profiles.iter().copied().chain(self.target.map(Profile::from)).collect()
    }

    /// As [`Self::all_profiles`], for a command that has use for only one.
    pub fn profile(&self) -> Result<Option<Profile>, Failure> {
        match self.all_profiles()[..] {
            [] => Ok(None),
            [only] => Ok(Some(only)),
            _ => Err(Failure::Usage("only a bundle or bindings can hold several profiles".into())),
        }
    }

    /// Each `-D`, where `truth` is how the language spells the value of one that has none.
    pub fn defines(&self, truth: &str) -> impl Iterator<Item = (String, String)> {
        self.defines
            .iter()
            .map(move |(name, value)| (name.clone(), value.as_deref().unwrap_or(truth).into()))
    }

    /// For the first profile.
    pub fn options(&self) -> Options {
        Options {
            defines: self.defines("true").collect(),
            include: self.include.clone(),
            float: self.float,
            unchecked: self.unchecked,
            unscheduled: !self.schedule,
            unfused: self.no_fusion,
            profile: self.all_profiles().first().copied().unwrap_or_default(),
            matrix_units: self.matrix_units.unwrap_or_default(),
            specialize: self.specialize.clone(),
            tuning: self.tuning.clone().unwrap_or_default(),
            trace: Trace { prints: self.print_passes },
            at_any_size: self.any_size,
            entry: None,
        }
    }
}

/// A parser for a flag that takes one of a few words, which `--help` and completions then list.
pub fn choice<T: Copy + Send + Sync>(
    words: &'static [(&'static str, T)],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(words.iter().map(|(word, _)| word)).map(move |chosen| {
        words.iter().find(|(word, _)| *word == chosen).expect("only listed words get here").1
    })
}

fn profile() -> impl TypedValueParser<Value = Profile> {
    PossibleValuesParser::new(Profile::ALL.map(Profile::name)).map(|chosen| {
        Profile::ALL.into_iter().find(|it| it.name() == chosen).expect("only listed words get here")
    })
}

fn definition(text: &str) -> Result<(String, Option<String>), String> {
    let (name, value) = text.split_once('=').map_or((text, None), |(name, it)| (name, Some(it)));
    match name.trim() {
        "" => Err("expected NAME or NAME=VALUE".into()),
        name => Ok((name.into(), value.map(|value| value.trim().into()))),
    }
}

fn assignment<T: std::str::FromStr<Err: ToString>>(text: &str) -> Result<(String, T), String> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.trim().to_owned(), value.trim().parse().map_err(|error: T::Err| error.to_string())?))
}

fn tuning_file(path: &str) -> Result<Tuning, String> {
    Tuning::parse(&std::fs::read_to_string(path).map_err(|cause| cause.to_string())?)
}
