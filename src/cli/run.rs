//! `quern run`

use std::io;

use clap::Args;

use super::Failure;
use super::launch::{LaunchFlags, Session, VariantFlag, WithoutDevice, dry_run};

/// Run an entry point, and print or save its outputs
#[derive(Args)]
#[command(after_help = "Examples:
  quern run matmul.qn -i a=2x2xf32=1,2,3,4 -i 'b=[[5 6][7 8]]'
  quern run brighten.qn -i gain=1.5 -i p=@photo.jpg -o result=@bright.png
  quern run blur.qn -i x=37x61xf32=random --verify
  quern run blur.qn -i x=4096x4096xf32 --profile nvidia --dry-run")]
pub struct Run {
    /// Print each stage's variants and launch sizes. Shapes will do, and no device is needed
    #[arg(long, conflicts_with_all = ["verify", "outputs", "expectations"])]
    dry_run: bool,
    /// Print the dry run as one JSON object
    #[arg(long, requires = "dry_run")]
    json: bool,
    #[command(flatten)]
    variant: VariantFlag,
    #[command(flatten)]
    launch: LaunchFlags,
}

impl Run {
    pub fn run(self) -> Result<(), Failure> {
        if let Some(dump) = self.launch.only_signatures() {
            return dump.run();
        }
        if self.dry_run {
            return dry_run::run(&self.launch, &self.variant, self.json);
        }
        let without_device = match self.variant.is_given() {
            true => WithoutDevice::Fail,
            false => WithoutDevice::UseReference,
        };
        let session = Session::open(&self.launch, without_device)?;
        let Some(connection) = &session.connection else {
            self.variant.note_unused()?;
            return session.conclude(&session.interpret(&mut io::stdout())?, true);
        };
        if !self.variant.is_given()
            && let Some(results) = session.run_first_choices(connection)?
        {
            return session.conclude(&results, true);
        }
        session.run_variants(connection.open()?, &self.variant, true, |_, _| Ok(()))
    }
}
