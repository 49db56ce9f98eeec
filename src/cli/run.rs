//! `quern run`

use std::io;

use clap::Args;

use super::launch::{LaunchFlags, Session, WithoutDevice};
use super::{Failure, signature};

/// Run an entry point, and print or save its outputs
#[derive(Args)]
#[command(after_help = "Examples:
  quern run matmul.qn -i a=2x2xf32=1,2,3,4 -i 'b=[[5 6][7 8]]'
  quern run brighten.qn -i gain=1.5 -i p=@photo.jpg -o result=@bright.png
  quern run blur.qn -i x=37x61xf32=random --verify")]
pub struct Run {
    /// Print the signatures first. With no --input, do nothing more
    #[arg(long)]
    dump_signature: bool,
    #[command(flatten)]
    launch: LaunchFlags,
}

impl Run {
    pub fn run(self) -> Result<(), Failure> {
        if self.dump_signature {
            signature::dump(&self.launch.file, &self.launch.compile)?;
            if !self.launch.has_inputs() {
                return Ok(());
            }
        }
        let session = Session::open(&self.launch, WithoutDevice::UseReference)?;
        let results = match &session.device {
            Some(device) => {
                let (kernel, resident) =
                    (session.kernel(device)?, session.workload.upload(device)?);
                resident.call(&kernel).launch()?;
                device.wait()?;
                resident.results()?
            }
            None => session.interpret(&mut io::stdout())?,
        };
        session.conclude(&results, true)
    }
}
