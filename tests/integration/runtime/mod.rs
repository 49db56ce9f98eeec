//! The runtime library, on the default device.

mod launches;
mod linking;
mod memory;

use std::sync::LazyLock;

use quern::build::Compiler;
use quern::{Bundle, Device, DeviceTensor, ErrorKind, Kernel, LoadOptions, Program, Via};

static BUNDLE: LazyLock<Bundle> = LazyLock::new(|| {
    Compiler::new().bundle_source("kernels.qn", include_str!("kernels.qn")).unwrap()
});

/// A device of the test's own, so that no test hears of another's faults.
struct Rig {
    device: Device,
    program: Program,
}

impl Rig {
    /// `None`, after a loud skip, if there is no device.
    fn open() -> Option<Self> {
        match Device::open() {
            Err(error) if error.kind() == ErrorKind::NoDevice => {
                let test = std::thread::current().name().unwrap_or("a runtime test").to_owned();
                crate::support::skip(&test, "an OpenCL device").unwrap();
                None
            }
            device => Some(Self::on(device.unwrap())),
        }
    }

    fn on(device: Device) -> Self {
        let options = LoadOptions::default().via(Via::Source).cache(None);
        let options = options.on_warning(|warning| panic!("{warning}"));
        Self { program: device.load_with(&BUNDLE, options).unwrap(), device }
    }

    fn kernel(&self, name: &str) -> Kernel {
        self.program.kernel(name).unwrap()
    }

    fn upload(&self, text: &str) -> DeviceTensor {
        self.device.upload(&text.parse().unwrap()).unwrap()
    }

    fn add(&self, a: &DeviceTensor, b: &DeviceTensor) -> DeviceTensor {
        self.kernel("add")
            .call()
            .arg("a", a)
            .arg("b", b)
            .launch()
            .unwrap()
            .tensor("result")
            .unwrap()
    }
}

fn text(tensor: &DeviceTensor) -> String {
    tensor.read().unwrap().to_string()
}
