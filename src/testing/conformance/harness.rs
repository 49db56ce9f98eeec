//! Runs one generated program on the reference device and on a real one.

#[path = "../../../tests/support/drivers.rs"]
pub mod drivers;

use std::collections::BTreeMap;
use std::env;
use std::process::Command;

use crate::compile::{self, Checked, Forms, Options};
use crate::plan::{self, Given, Place};
use crate::reference::{self, Subject};
use crate::runtime::{Argument, Device, Kernel, LoadOptions, Via};
use crate::signature::{Parameter, ParameterKind};
use crate::tensor::Tensor;
use crate::types::FloatMode;

/// By the name of the parameter.
pub type Tensors = BTreeMap<String, Tensor>;

/// A device, and the back end whose code it is given.
pub struct Route {
    device: Device,
    via: Via,
}

/// Defines a test for each back end. `check` gives a line for each wrong result.
macro_rules! on_each_route {
    ($(#[$attribute:meta])* $name:ident: $check:expr) => {
        mod $name {
            use super::*;

            #[test]
            $(#[$attribute])*
            fn source() {
                Route::test(module_path!(), crate::runtime::Via::Source, $check);
            }

            #[test]
            #[cfg(feature = "llvm")]
            $(#[$attribute])*
            fn spirv() {
                Route::test(module_path!(), crate::runtime::Via::Spirv, $check);
            }
        }
    };
}
pub(super) use on_each_route;

impl Route {
    pub fn test(module: &str, via: Via, check: fn(&Self) -> Vec<String>) {
        let route = if via == Via::Spirv { "spirv" } else { "source" };
        let test = format!("{}::{route}", module.trim_start_matches("quern::"));
        // The loader reads its variable once, so another driver needs another process.
        if let Some(vendors) = drivers::spirv_vendors().filter(|_| via == Via::Spirv)
            && env::var_os("OCL_ICD_VENDORS").is_none_or(|present| present != vendors)
        {
            let mut again = Command::new(env::current_exe().unwrap());
            again.args([&test, "--exact", "--include-ignored"]).env("OCL_ICD_VENDORS", vendors);
            let output = again.stderr(std::process::Stdio::inherit()).output().unwrap();
            let shown = String::from_utf8_lossy(&output.stdout);
            return assert!(shown.contains("ok. 1 passed"), "{}\n{shown}", output.status);
        }
        let device = match Device::open() {
            Ok(device) if via == Via::Source || device.info().spirv.is_some() => device,
            _ => return drivers::skip(&test, &format!("a device for `--via={route}`")).unwrap(),
        };
        let (name, wrong) = (device.info().to_string(), check(&Self { device, via }));
        assert!(wrong.is_empty(), "{} wrong on {name}:\n{}", wrong.len(), wrong.join("\n"));
    }

    pub fn has(&self, extensions: &[&str]) -> bool {
        extensions.iter().all(|name| self.device.info().has_extension(name))
    }

    /// Compiles a program with one entry point, called `trial`.
    pub fn prepare(&self, source: String) -> Trial {
        let options = Options::default();
        let checked = compile::check("trial.qn", source, &options).unwrap_or_else(|rejected| {
            let error = rejected.diagnostics.iter().find(|diagnostic| diagnostic.is_error());
            panic!("{}", rejected.sources.render(error.unwrap()))
        });
        let forms = if self.via == Via::Spirv { Forms::All } else { Forms::Source };
        let bundle = checked.lower(&options).unwrap().build(forms).into();
        let how =
            LoadOptions { via: self.via, cache: None, falls_back: false, ..LoadOptions::default() };
        let kernel = self.device.load_with(&bundle, how).unwrap().kernel("trial").unwrap();
        Trial { checked, kernel }
    }
}

/// A program whose parameters are tensors and images of four channels.
pub struct Trial {
    checked: Checked,
    kernel: Kernel,
}

impl Trial {
    fn parameters(&self) -> &[Parameter] {
        &self.checked.module.entries[0].interface.parameters
    }

    /// The outputs of the reference device.
    pub fn expected(&self, inputs: &Tensors) -> Tensors {
        let Checked { sources, module, .. } = &self.checked;
        let given = self.parameters().iter().map(|parameter| inputs.get(&parameter.name));
        let mut memory: Vec<_> = given.map(Option::<&_>::cloned).collect();
        let views = memory.iter().enumerate().map(|(allocation, tensor)| match tensor {
            Some(tensor) => Given::Array(tensor.view(), Place { allocation, start: 0 }),
            None => Given::Nothing,
        });
        let entry = &module.entries[0];
        let binding = plan::bind(&entry.interface, &views.collect::<Vec<_>>()).unwrap();
        for (slot, bound) in memory.iter_mut().zip(&binding.arguments) {
            slot.get_or_insert_with(|| Tensor::zeroed(bound.allocate().unwrap().clone()).unwrap());
        }
        let subject = Subject { sources, entry, float: FloatMode::Default };
        reference::run(subject, &binding, &mut memory, &mut String::new()).unwrap();
        let written =
            self.parameters().iter().zip(memory).filter(|(it, _)| it.direction.is_written());
        written.map(|(parameter, tensor)| (parameter.name.clone(), tensor.unwrap())).collect()
    }

    /// The outputs of the real device.
    pub fn found(&self, inputs: &Tensors) -> Tensors {
        let (device, mut tensors, mut images) = (self.kernel.device(), Vec::new(), Vec::new());
        for Parameter { name, kind, .. } in self.parameters() {
            match (inputs.get(name), kind) {
                (Some(array), &ParameterKind::Image { image, element, .. }) => {
                    images.push((name, device.image(image, element, array).unwrap()));
                }
                (Some(array), _) => tensors.push((name, device.upload(array).unwrap())),
                (None, _) => {}
            }
        }
        let tensors = tensors.iter().map(|(name, tensor)| (name, Argument::from(tensor)));
        let arguments = tensors.chain(images.iter().map(|(name, image)| (name, image.into())));
        let call = arguments.fold(self.kernel.call(), |call, (name, value)| call.arg(name, value));
        let outputs = call.launch().unwrap_or_else(|error| panic!("{error}"));
        let written = self.parameters().iter().filter(|parameter| parameter.direction.is_written());
        let read = |Parameter { name, kind, .. }: &Parameter| match kind {
            ParameterKind::Image { .. } => outputs.image(name)?.read(),
            _ => outputs.tensor(name)?.read(),
        };
        written.map(|parameter| (parameter.name.clone(), read(parameter).unwrap())).collect()
    }
}
