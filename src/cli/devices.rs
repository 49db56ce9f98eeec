//! `quern devices`

use std::io::{self, Write};

use clap::Args;
use indicatif::HumanBytes;

use super::Failure;
use crate::runtime::{DeviceInfo, DeviceKind};
use crate::signature::Need;
use crate::types::extension;

/// List the devices that kernels can run on
#[derive(Args)]
pub struct Devices {
    /// Print the OpenCL devices as one JSON array
    #[arg(long)]
    json: bool,
}

impl Devices {
    pub fn run(self) -> Result<(), Failure> {
        let (devices, mut out) = (DeviceInfo::list_aloud()?, io::stdout().lock());
        if self.json {
            serde_json::to_writer_pretty(&mut out, &devices).map_err(io::Error::from)?;
            return Ok(writeln!(out)?);
        }
        let default = DeviceInfo::preferred(&devices);
        let mark = |position| if position == default { " (default)" } else { "" };
        for (position, device) in devices.iter().enumerate() {
            writeln!(out, "{position}: {}{}", device.name, mark(Some(position)))?;
            for (label, value) in describe(device) {
                writeln!(out, "    {label:14}{value}")?;
            }
        }
        writeln!(out, "reference: Quern's interpreter, which needs no driver{}", mark(None))?;
        if devices.is_empty() {
            writeln!(io::stderr(), "note: no OpenCL device is installed")?;
        }
        Ok(())
    }
}

fn describe(device: &DeviceInfo) -> [(&'static str, String); 12] {
    let answer = |has| if has { "yes" } else { "no" }.to_owned();
    let has = |name| device.passes(&Need::extension(name).test);
    let kind = match device.kind {
        DeviceKind::Gpu => "GPU",
        DeviceKind::Cpu => "CPU",
        DeviceKind::Accelerator => "accelerator",
    };
    let images = match (device.images, has(extension::IMAGE_3D_WRITES)) {
        (true, false) => "yes, without 3D writes".into(),
        (images, _) => answer(images),
    };
    let [global, buffer, local] =
        [device.global_memory_bytes, device.max_buffer_bytes, device.local_memory_bytes]
            .map(HumanBytes);
    let shared = if device.shares_host_memory { ", shared with the host" } else { "" };
    [
        ("kind", format!("{kind}, {} compute units", device.compute_units)),
        ("profile", device.profile().to_string()),
        ("platform", device.platform.clone()),
        ("version", device.version.clone()),
        ("driver", device.driver_version.clone()),
        ("SPIR-V", device.spirv.map_or("no".into(), |(a, b)| format!("up to {a}.{b}"))),
        ("f16", if has(extension::F16) { "yes" } else { "storage only" }.into()),
        ("f64", answer(has(extension::F64))),
        ("images", images),
        ("sub-groups", answer(has(extension::SUB_GROUPS))),
        ("work-groups", format!("up to {} items, {local} of local memory", device.max_group_size)),
        ("memory", format!("{global}{shared}; buffers up to {buffer}")),
    ]
}
