//! A plain `quern run`, which compiles only the variants that its arguments lead to.
//!
//! Otherwise each new schedule would slow its start.

use itertools::Itertools;

use super::{Connection, Results, Session, Subject, compiled};
use crate::cli::Failure;
use crate::compile::{Call, Options};
use crate::error::ErrorKind;
use crate::plan::Bound;
use crate::runtime::{LoadOptions, pocl};
use crate::signature::Need;
use crate::types::Symbol;

impl Session {
    /// `None` if it takes the whole entry point. So it does if the driver fails or refuses anything,
    /// since only that has every other way to run, and says why it takes one.
    pub fn run_first_choices(&self, connection: &Connection) -> Result<Option<Results>, Failure> {
        let Subject::Source { checked, options, entry } = &self.subject else { return Ok(None) };
        let (interface, binding) = (self.subject.interface(), &self.workload.binding);
        // A second try would print again.
        if checked.prints(*entry) || options.trace.prints || binding.constants.contains(&true) {
            return Ok(None);
        }
        let info = &connection.info;
        let call = Call {
            value_of: &|symbol: &Symbol| binding.value_of(interface, symbol),
            meets: &|need: &Need| info.passes(&need.test),
        };
        // An integer is among the names, and no other value bears on a choice.
        let arrays = binding.arguments.iter().filter(|it| !matches!(it, Bound::Value(_)));
        let facts = (&binding.names, &binding.alignments, arrays.collect_vec(), info.driver());
        let options = Options { profile: self.profile(info), ..options.clone() };
        let (forms, cache) = (self.forms(info)?, self.load_options.cache.as_ref());
        let compile = || compiled::bundle(checked, &options, forms, Some((call, &facts)), cache);
        let (bundle, device) = (connection.while_opening(compile)?, connection.open()?);
        let entry = &bundle.builds[0].signature.entries[0];
        if !call.is_served_by(entry) {
            return Ok(None);
        }
        if cache.is_some() {
            pocl::launch_what_is_cached(info, entry);
        }
        let options = LoadOptions { is_first_try: true, ..self.load_options.clone() };
        let (program, resident) =
            (device.load_with(&bundle, options)?, self.workload.upload(device)?);
        let Err(error) = program.kernel(&interface.name).and_then(|it| resident.run(&it)) else {
            return Ok(Some(resident.results()?));
        };
        let may_retry = error.kind() == ErrorKind::Unsupported
            || error.kind() == ErrorKind::Driver && self.load_options.falls_back;
        if !may_retry {
            return Err(error.into());
        }
        // Any fault so far will be met again.
        device.wait().ok();
        Ok(None)
    }
}
