//! What `run`, `bench` and `tune` share: from flags to a [`Session`], and from it to [`Results`].
//!
//! Every mistake in the program or the arguments is found before a device is chosen, unless
//! `--dump-signature` needs that first. Meanwhile another thread loads the drivers.

mod compiled;
mod connection;
pub mod dry_run;
mod first_choice;
mod inputs;
mod plain;
mod results;
mod structs;
mod subject;
mod timing;
mod variants;
mod workload;

pub use inputs::{Data, Input, InputFlags, bind};
pub use results::{ResultFlags, Results};
pub use subject::{Subject, choose, expect_profiles};
pub use timing::{Effort, Timing};
pub use variants::VariantFlag;
pub use workload::{Resident, Workload};

use std::borrow::Cow;
use std::cell::OnceCell;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::LazyLock;
use std::thread;

use clap::Args;

use super::flags::{CompileFlags, choice};
use super::signature::{self, Dump, SignatureFlags};
use super::tune::store;
use super::{Failure, source};
use crate::bundle::Bundle;
use crate::compile::{self, Forms, Options};
use crate::error::ErrorKind;
use crate::runtime::{Cache, Device, DeviceInfo, Kernel, LoadOptions, Via};
use crate::types::Profile;
use connection::Connection;
use plain::GridFlags;

#[derive(Args, Clone)]
pub struct LaunchFlags {
    /// A .qn or .qnb file, or with --global a plain .cl or .spv file
    pub file: PathBuf,
    /// The entry point, if there are several
    #[arg(short, long, value_name = "NAME")]
    kernel: Option<String>,
    /// An index or part of a name from `quern devices`, `gpu`, `cpu`, or `reference`
    #[arg(long, env = "QUERN_DEVICE")]
    pub device: Option<String>,
    /// The form in which the driver gets the kernels [default: source, or a bundle's best]
    #[arg(long, value_name = "ROUTE", value_parser = choice(ROUTES))]
    via: Option<Via>,
    /// Neither use nor fill the cache of built programs
    #[arg(long)]
    no_cache: bool,
    #[command(flatten)]
    signature: SignatureFlags,
    #[command(flatten)]
    inputs: InputFlags,
    #[command(flatten)]
    pub results: ResultFlags,
    #[command(flatten)]
    grid: GridFlags,
    #[command(flatten)]
    pub compile: CompileFlags,
}

pub const ROUTES: &[(&str, Via)] = &[("source", Via::Source), ("spirv", Via::Spirv)];

/// One entry point with its arguments, and somewhere to run it.
pub struct Session {
    pub subject: Subject,
    pub workload: Workload,
    /// `None` is the reference device.
    pub connection: Option<Connection>,
    pub load_options: LoadOptions,
    judge: results::Judge,
    /// What the reference device gave, for `--verify`.
    reference: OnceCell<Results>,
}

/// What to do when no device is named and none is installed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WithoutDevice {
    UseReference,
    Fail,
}

impl Session {
    pub fn open(flags: &LaunchFlags, without_device: WithoutDevice) -> Result<Self, Failure> {
        let mut load_options = LoadOptions {
            via: flags.via.unwrap_or_default(),
            profile: flags.compile.profile()?,
            ..LoadOptions::default()
        };
        load_options.cache.take_if(|_| flags.no_cache);
        // A driver may set variables as it loads, so the environment is read before.
        LazyLock::force(&source::WANTS_COLOUR);
        thread::scope(|scope| {
            if !flags.names_reference() {
                compile::start_threads();
                scope.spawn(DeviceInfo::load_drivers);
            }
            Self::gather(flags, without_device, load_options)
        })
    }

    fn gather(
        flags: &LaunchFlags,
        without_device: WithoutDevice,
        mut load_options: LoadOptions,
    ) -> Result<Self, Failure> {
        let cache = load_options.cache.clone();
        let connect = |subject: &mut _| flags.connect(subject, without_device, cache.as_ref());
        let (mut subject, inputs, connected) = match Subject::read(flags)? {
            subject::File::Quern(mut subject) => {
                // A signature is that of what will run, so it needs the device at once.
                let is_dumped = flags.signature.dump_signature;
                let connected = is_dumped.then(|| connect(&mut subject)).transpose()?;
                let device = connected.iter().flatten().next().map(Connection::open).transpose()?;
                let inputs = flags.read_inputs(&subject, Data::Needed, device)?;
                (subject, inputs, connected)
            }
            // Only a driver can say what a plain kernel's parameters are.
            subject::File::Plain(code) => {
                let connection =
                    flags.find_device(WithoutDevice::Fail)?.ok_or_else(needs_source)?;
                let (subject, inputs) =
                    plain::adopt(code, flags, connection.open()?, &mut load_options)?;
                (subject, inputs, Some(Some(connection)))
            }
        };
        let saved = flags.results.destinations(subject.interface())?;
        let mut workload = Workload::new(subject.interface(), inputs, &saved)?;
        workload.binding.constants = flags.inputs.constants(subject.interface())?;
        let judge = flags.results.judge(&workload, saved, &flags.inputs)?;

        let connection = connected.map_or_else(|| connect(&mut subject), Ok)?;
        if subject.for_reference().is_none() && (connection.is_none() || flags.results.verify) {
            return Err(needs_source());
        }
        Ok(Self { subject, workload, connection, load_options, judge, reference: OnceCell::new() })
    }

    /// Opens the device, unless it is the reference device.
    pub fn device(&self) -> Result<Option<&Device>, Failure> {
        Ok(self.connection.as_ref().map(Connection::open).transpose()?)
    }

    /// The profile that was asked for, or else the device's own.
    pub fn profile(&self, device: &DeviceInfo) -> Profile {
        self.load_options.profile.unwrap_or_else(|| device.profile())
    }

    /// Compiles the entry point for a device, unless it is compiled already.
    fn bundle(&self, device: &DeviceInfo) -> Result<Cow<'_, Bundle>, Failure> {
        let cache = self.load_options.cache.as_ref();
        self.subject.bundle(self.profile(device), self.forms(device)?, cache)
    }

    /// The forms of code that the route needs.
    fn forms(&self, device: &DeviceInfo) -> Result<Forms, Failure> {
        if self.load_options.via != Via::Spirv {
            return Ok(Forms::Source);
        }
        device.check_takes_spirv()?;
        if matches!(self.subject, Subject::Source { .. }) && !cfg!(feature = "llvm") {
            let problem = "SPIR-V needs the `llvm` feature, which this `quern` was built without";
            return Err(Failure::Input(problem.into()));
        }
        Ok(Forms::All)
    }

    /// Loads the entry point from any bundle that has it.
    pub fn load(&self, device: &Device, bundle: &Bundle) -> Result<Kernel, Failure> {
        let program = device.load_with(bundle, self.load_options.clone())?;
        Ok(program.kernel(&self.subject.interface().name)?)
    }

    /// Runs the reference device. What `printf` prints goes to `output`.
    pub fn interpret(&self, output: &mut dyn Write) -> Result<Results, Failure> {
        self.workload.interpret(self.subject.for_reference().ok_or_else(needs_source)?, output)
    }

    /// Checks the results against `--expect` and `--verify`, and only then saves any. With
    /// `print`, it prints the others.
    pub fn conclude(&self, results: &Results, print: bool) -> Result<(), Failure> {
        self.check(results)?;
        self.judge.deliver(results, print)
    }

    fn check(&self, results: &Results) -> Result<(), Failure> {
        self.judge.check_expectations(results)?;
        if self.judge.flags.verify && self.connection.is_some() {
            if self.reference.get().is_none() {
                self.reference.set(self.interpret(&mut io::sink())?).ok();
            }
            let expected = self.reference.get().expect("it was just set");
            self.compare(results, expected, "the reference device")?;
        }
        Ok(())
    }

    /// Compares two sets of results within `--atol` and `--rtol`. `whose` names the expected ones.
    pub fn compare(&self, found: &Results, expected: &Results, whose: &str) -> Result<(), Failure> {
        self.judge.compare(found, expected, whose)
    }
}

impl LaunchFlags {
    /// What `--dump-signature` asks for, if there is no argument to go on with.
    pub fn only_signatures(&self) -> Option<Dump<'_>> {
        (self.signature.dump_signature && self.inputs.values.is_empty()).then(|| Dump {
            path: &self.file,
            kernel: self.kernel.as_deref(),
            is_verbose: self.signature.verbose,
            compile: &self.compile,
            inputs: &self.inputs,
            device: self.device.as_deref(),
            driver_options: self.grid.driver_options.as_deref(),
        })
    }

    /// One input for each parameter, which `--dump-signature` shows.
    fn read_inputs(
        &self,
        subject: &Subject,
        data: Data,
        device: Option<&Device>,
    ) -> Result<Vec<Input>, Failure> {
        let inputs = self.inputs.read(subject.interface(), data);
        if !self.signature.dump_signature {
            return Ok(inputs?);
        }
        let asked = self.compile.profile()?;
        let mut signature = match subject {
            Subject::Source { checked, options, .. } => {
                let profile = asked.or(device.map(|it| it.info().profile())).unwrap_or_default();
                signature::of_source(checked, &Options { profile, ..options.clone() })?
            }
            Subject::Compiled { bundle, .. } => match device.filter(|_| asked.is_none()) {
                Some(device) => device.build_in(bundle, &LoadOptions::default()),
                None => bundle.build_for(asked.unwrap_or_default()),
            }
            .signature
            .clone(),
        };
        let signatures = std::slice::from_mut(&mut signature);
        signature::keep_only(signatures, &subject.interface().name);
        signature::print_call(signatures, inputs, self.signature.verbose)
    }

    /// Finds the device, and gives the subject any tuning that is kept for it.
    fn connect(
        &self,
        subject: &mut Subject,
        without_device: WithoutDevice,
        cache: Option<&Cache>,
    ) -> Result<Option<Connection>, Failure> {
        let Subject::Source { checked, options, .. } = subject else {
            return self.find_device(WithoutDevice::Fail);
        };
        let connection = self.find_device(without_device)?;
        if let Some((cache, Connection { info, .. })) = cache.zip(connection.as_ref())
            && let Ok(mut kept) = store::read(&store::path(cache, checked, options, info))
        {
            options.tuning.results.append(&mut kept.results);
        }
        Ok(connection)
    }

    fn device_name(&self) -> &str {
        self.device.as_deref().unwrap_or_default().trim()
    }

    fn names_reference(&self) -> bool {
        self.device_name().eq_ignore_ascii_case("reference")
    }

    fn find_device(&self, without_device: WithoutDevice) -> Result<Option<Connection>, Failure> {
        let (name, needs_driver) = (self.device_name(), self.via == Some(Via::Spirv));
        if self.names_reference() {
            return match needs_driver {
                true => Err(Failure::Device("the reference device cannot load SPIR-V".into())),
                false => Ok(None),
            };
        }
        let may_interpret =
            name.is_empty() && !needs_driver && without_device == WithoutDevice::UseReference;
        match Connection::named(name) {
            Err(error) if may_interpret && error.kind() == ErrorKind::NoDevice => {
                writeln!(io::stderr(), "note: {error}, so the reference device is used")?;
                Ok(None)
            }
            found => Ok(Some(found?)),
        }
    }
}

fn needs_source() -> Failure {
    Failure::Input("the reference device runs only Quern source, not compiled kernels".into())
}
