//! `quern builtin`

use std::io::{self, Write};

use clap::Args;
use itertools::Itertools;

use super::Failure;
use crate::builtin::{self, Accuracy, Builtin, Declaration};
use crate::error::Error;

/// Classify OpenCL C's built-in functions, by mangled or plain name
#[derive(Args)]
#[command(after_help = "Examples:
  quern builtin _Z11read_imagef14ocl_image2d_ro11ocl_samplerDv2_f
  quern builtin --overloads atomic_add")]
pub struct Lookup {
    /// A symbol such as _Z3sinf, or a name such as sin
    #[arg(required = true, value_name = "NAME")]
    names: Vec<String>,
    /// Describe a plain name, and list its overloads in Quern and, with symbols, in OpenCL C
    #[arg(long)]
    overloads: bool,
}

impl Lookup {
    pub fn run(self) -> Result<(), Failure> {
        Failure::for_each(&self.names, |name| {
            let refuse = |error| Failure::Input(format!("{error}{}", suggestion(name)));
            Ok(writeln!(io::stdout(), "{}", self.lines(name).map_err(refuse)?.join("\n"))?)
        })
    }

    fn lines(&self, name: &str) -> Result<Vec<String>, Error> {
        if name.starts_with("_Z") {
            return Ok(vec![classified(&Declaration::from_mangled(name)?)]);
        }
        let in_quern = Builtin::named(name);
        let in_opencl = Declaration::overloads(name)
            .or_else(|error| in_quern.map(|_| Vec::new()).ok_or(error))?;
        let mut lines = vec![match (in_opencl.as_slice(), in_quern) {
            ([only], _) => classified(only),
            ([], Some(builtin)) => format!("{name}: {}", builtin.kind()),
            (several, _) => format!("{name}: {}", shared_classes(several)),
        }];
        if self.overloads {
            lines.extend(in_quern.into_iter().flat_map(described));
            lines.extend(in_opencl.iter().map(|it| format!("  {}: {it}", it.mangled())));
        }
        Ok(lines)
    }
}

fn described(builtin: Builtin) -> Vec<String> {
    let mut lines = vec![format!("  {}", builtin.summary())];
    lines.extend(builtin.extension().map(|name| format!("  needs: {name}")));
    if builtin.accuracy() != Accuracy::Exact {
        lines.push(format!("  error: {}", builtin.accuracy()));
    }
    lines.extend(builtin.synopsis().iter().map(|form| format!("  quern: {form}")));
    lines
}

fn classified(declaration: &Declaration) -> String {
    format!("{declaration}: {}", declaration.classes().join(" "))
}

/// The classes of any of the overloads, the most general first.
fn shared_classes(overloads: &[Declaration]) -> String {
    let ranked = overloads.iter().flat_map(|overload| overload.classes().into_iter().enumerate());
    ranked.sorted().map(|(_, class)| class).dedup().join(" ")
}

fn suggestion(name: &str) -> String {
    let distances = builtin::names().map(|known| (strsim::osa_distance(name, known), known));
    let near = distances.filter(|&(distance, _)| (1..=name.len() / 3).contains(&distance)).min();
    near.map(|(_, known)| format!("; did you mean `{known}`?")).unwrap_or_default()
}
