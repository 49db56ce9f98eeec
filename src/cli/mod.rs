//! The `quern` command. Each subcommand has its own module, with its flags and a `run` method.

mod advice;
mod bench;
mod build;
mod builtin;
mod cache;
mod check;
mod completions;
mod devices;
mod explain;
mod failure;
mod files;
mod flags;
mod fmt;
mod kind;
mod launch;
mod lsp;
mod opencl_c;
mod run;
mod signature;
mod source;
mod split;
mod stress;
mod tensor;
mod tune;
mod value;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{Parser, Subcommand};

use failure::Failure;

/// Compiles and runs Quern, a small, safe language for OpenCL kernels.
#[derive(Parser)]
#[command(
    name = "quern",
    version,
    arg_required_else_help = true,
    args_conflicts_with_subcommands = true
)]
#[command(mut_args = |arg| {
    let is_borrowed = arg.get_help_heading().is_some();
    arg.hide(is_borrowed)
})]
#[command(after_help = "Examples:
  quern run matmul.qn --input a=2x2xf32=1,2,3,4 --input b=@b.npy --output c=@c.npy
  quern build matmul.qn -o matmul.h
  quern --dump-signature matmul.qn

`quern help COMMAND` has more.")]
struct Cli {
    /// Print the signature of each entry point in a .qn, .qnb, .cl, .ll, .bc or .spv file. This
    /// takes the compiling flags of `build`, and the --kernel, --input and --driver-options of `run`
    #[arg(long, value_name = "FILE")]
    dump_signature: Option<PathBuf>,
    /// Add each variant's conditions, launches and arguments to the signatures
    #[arg(short, long, requires = "dump_signature")]
    verbose: bool,
    #[arg(short, long, help_heading = "Signatures")]
    kernel: Option<String>,
    #[arg(long, allow_hyphen_values = true, help_heading = "Signatures")]
    driver_options: Option<String>,
    #[command(flatten)]
    inputs: launch::InputFlags,
    #[command(flatten)]
    compile: flags::CompileFlags,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    Check(check::Check),
    Build(build::Build),
    Run(run::Run),
    Bench(bench::Bench),
    Tune(tune::Tune),
    Builtin(builtin::Lookup),
    Tensor(tensor::Tensor),
    Devices(devices::Devices),
    Cache(cache::Cache),
    Split(split::Split),
    Stress(stress::Stress),
    Fmt(fmt::Fmt),
    Lsp(lsp::Lsp),
    Explain(explain::Explain),
    Completions(completions::Completions),
}

impl Cli {
    fn run(self) -> Result<(), Failure> {
        if let Some(path) = &self.dump_signature {
            let device = std::env::var("QUERN_DEVICE").ok();
            let dump = signature::Dump {
                path,
                kernel: self.kernel.as_deref(),
                is_verbose: self.verbose,
                compile: &self.compile,
                inputs: &self.inputs,
                device: device.as_deref(),
                driver_options: self.driver_options.as_deref(),
            };
            return dump.run();
        }
        let Some(command) = self.command else {
            return Err(Failure::Usage("no command was given; see `quern --help`".into()));
        };
        match command {
            Command::Check(command) => command.run(),
            Command::Build(command) => command.run(),
            Command::Run(command) => command.run(),
            Command::Bench(command) => command.run(),
            Command::Tune(command) => command.run(),
            Command::Builtin(command) => command.run(),
            Command::Tensor(command) => command.run(),
            Command::Devices(command) => command.run(),
            Command::Cache(command) => command.run(),
            Command::Split(command) => command.run(),
            Command::Stress(command) => command.run(),
            Command::Fmt(command) => command.run(),
            Command::Lsp(command) => command.run(),
            Command::Explain(command) => command.run(),
            Command::Completions(command) => command.run(),
        }
    }
}

/// Runs the command with the process's arguments.
pub fn main() -> ExitCode {
    std::panic::set_hook(Box::new(|panic| {
        let cause = crate::compile::describe_panic(panic);
        Failure::Input(format!("this is a bug in Quern; please report it: {cause}")).report();
    }));
    match Cli::try_parse() {
        Ok(cli) => cli.run().map_or_else(Failure::report, |()| ExitCode::SUCCESS),
        Err(error) => {
            let command = std::env::args_os().nth(1).unwrap_or_default();
            let error = advice::improve(error, &command.to_string_lossy());
            // Nothing more can be said if the terminal has gone.
            let _ = error.print();
            match error.kind() {
                ErrorKind::InvalidValue | ErrorKind::ValueValidation => ExitCode::FAILURE,
                _ => ExitCode::from(error.exit_code() as u8),
            }
        }
    }
}
