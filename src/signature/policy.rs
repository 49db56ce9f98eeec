//! All that Quern knows of devices and their drivers. Hosts get it as data, and know none of it.

use ocl::ffi;

use super::DeviceTest::{self, All, Any, AtLeast, Contains, Equals, HasBits, HasWord};
use super::{DriverOption, Interface, Need, ParameterKind, Query};
use crate::types::{FloatMode, MatrixFamily, Profile, Target, extension};

/// What one kernel may take, on every device of a profile.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub argument_bytes: usize,
    /// Each table in constant memory may count as one constant argument.
    pub tables: usize,
    pub table_bytes: usize,
}

impl Limits {
    /// What SPIR-V allows a function, whatever the device.
    pub const ARGUMENTS: usize = 255;
    /// What one SPIR-V instruction has room for.
    pub const TABLE_ELEMENTS: usize = 65_532;
    /// The guarantees of OpenCL's full profile.
    const FULL: Self = Self { argument_bytes: 1024, tables: 8, table_bytes: 64 << 10 };
    const EMBEDDED: Self = Self { argument_bytes: 256, tables: 4, table_bytes: 1 << 10 };

    pub fn of(profile: Profile) -> Self {
        if profile == Profile::Embedded { Self::EMBEDDED } else { Self::FULL }
    }

    fn test(self) -> DeviceTest {
        All(vec![
            AtLeast(ffi::CL_DEVICE_MAX_PARAMETER_SIZE, self.argument_bytes as u64),
            AtLeast(ffi::CL_DEVICE_MAX_CONSTANT_ARGS, self.tables as u64),
            AtLeast(ffi::CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE, self.table_bytes as u64),
        ])
    }
}

/// What a kernel takes that a device may have too little of, other than extensions.
#[derive(Clone, Copy, Debug)]
pub struct Demands {
    pub long_integers: bool,
    pub matrix_family: Option<MatrixFamily>,
    pub argument_bytes: usize,
    pub read_images: usize,
    pub written_images: usize,
    pub samplers: usize,
}

impl Demands {
    /// Those that go beyond what every device of the profile has.
    pub fn needs(self, profile: Profile) -> impl Iterator<Item = Need> {
        let [read_images, written_images, samplers] =
            if profile == Profile::Embedded { [8, 1, 8] } else { [128, 8, 16] };
        let bytes = Limits::of(profile).argument_bytes;
        let counts = [
            (self.argument_bytes, bytes, "bytes of arguments", ffi::CL_DEVICE_MAX_PARAMETER_SIZE),
            (self.read_images, read_images, "images to read", ffi::CL_DEVICE_MAX_READ_IMAGE_ARGS),
            (
                self.written_images,
                written_images,
                "images to write",
                ffi::CL_DEVICE_MAX_WRITE_IMAGE_ARGS,
            ),
            (self.samplers, samplers, "samplers", ffi::CL_DEVICE_MAX_SAMPLERS),
        ];
        let beyond = counts.into_iter().filter(|(count, guaranteed, ..)| count > guaranteed);
        let beyond = beyond.map(|(count, _, what, query)| Need {
            what: format!("{count} {what} in one kernel"),
            test: AtLeast(query, count as u64),
        });
        let units = self.matrix_family.map(Need::matrix_units);
        self.long_integers.then(Need::long_integers).into_iter().chain(units).chain(beyond)
    }
}

fn is_embedded() -> DeviceTest {
    Contains(ffi::CL_DEVICE_PROFILE, "EMBEDDED_PROFILE".into())
}

fn lists(extension: &str) -> DeviceTest {
    HasWord(ffi::CL_DEVICE_EXTENSIONS, extension.into())
}

impl Profile {
    /// The most particular profile of the device that gives these answers.
    pub fn of_device(ask: &impl Fn(Query) -> Option<Vec<u8>>) -> Self {
        Self::ALL.into_iter().find(|profile| profile.devices().passes(ask)).unwrap_or_default()
    }

    /// The devices that it was made for.
    pub fn devices(self) -> DeviceTest {
        const ARM: u64 = 0x13b5;
        let kind = |bits| HasBits(ffi::CL_DEVICE_TYPE, bits);
        let vendor = |id| Equals(ffi::CL_DEVICE_VENDOR_ID, id);
        // Apple's and some phones' vendor numbers are not those of PCI.
        let named = |part: &str| Contains(ffi::CL_DEVICE_NAME, part.into());
        let built_for = |part: &str| Contains(ffi::CL_DEVICE_VERSION, part.into());
        // AVX without AVX2 has eight lanes only for floats.
        let lanes = |count| AtLeast(ffi::CL_DEVICE_NATIVE_VECTOR_WIDTH_INT, count);
        let signs = match self {
            // Phones' GPUs often have the embedded profile, yet all that the full one guarantees.
            Self::Embedded => {
                let is_roomy = All(vec![Need::long_integers().test, Limits::FULL.test()]);
                return All(vec![is_embedded(), !is_roomy]);
            }
            // Simulators claim to be every kind of device at once. Only code for GPUs keeps offsets
            // in 32 bits, so it is the nearest for a small device of any kind.
            Self::Gpu => {
                let is_gpu =
                    All(vec![kind(ffi::CL_DEVICE_TYPE_GPU), !kind(ffi::CL_DEVICE_TYPE_CPU)]);
                return Any(vec![is_gpu, Self::Embedded.devices()]);
            }
            Self::Cpu => return !Self::Gpu.devices(),
            Self::Avx2 => vec![lanes(8)],
            Self::Avx512 => vec![lanes(16)],
            Self::Neon => vec![vendor(ARM), built_for("aarch64"), built_for("arm64")],
            Self::Nvidia => vec![vendor(0x10de)],
            Self::Amd => vec![vendor(0x1002), named("Radeon")],
            Self::IntelGpu => vec![vendor(0x8086), named("Intel")],
            Self::Adreno => vec![vendor(0x5143), named("Adreno")],
            Self::Mali => vec![vendor(ARM), named("Mali")],
        };
        All(vec![self.general().devices(), Any(signs)])
    }
}

impl Need {
    /// An extension, or another that serves as well.
    pub fn extension(name: &str) -> Self {
        const MAX_NUM_SUB_GROUPS: Query = 0x105c;
        let test = match name {
            // From OpenCL 2.1 they are in the core, and need not be listed.
            extension::SUB_GROUPS => {
                Any(vec![lists(name), lists("cl_intel_subgroups"), AtLeast(MAX_NUM_SUB_GROUPS, 1)])
            }
            _ => lists(name),
        };
        Self { what: format!("{} ({name})", extension::purpose(name)), test }
    }

    /// `long` and `ulong`, which are optional in the embedded profile.
    pub fn long_integers() -> Self {
        let test = Any(vec![!is_embedded(), lists("cles_khr_int64")]);
        Self { what: "64-bit integers".into(), test }
    }

    fn matrix_units(family: MatrixFamily) -> Self {
        const COMPUTE_CAPABILITY_MAJOR_NV: Query = 0x4000;
        // The wrong size of sub-group is undefined, and not every host can ask for the list of
        // them. So each is known by an extension that only its own devices have.
        let intel =
            |sign| All(vec![lists("cl_intel_subgroup_matrix_multiply_accumulate"), lists(sign)]);
        let test = match family {
            MatrixFamily::Nvidia => All(vec![
                lists("cl_nv_device_attribute_query"),
                AtLeast(COMPUTE_CAPABILITY_MAJOR_NV, 8),
            ]),
            MatrixFamily::Intel8 => intel("cl_intel_subgroup_split_matrix_multiply_accumulate"),
            MatrixFamily::Intel16 => intel("cl_intel_subgroup_2d_block_io"),
        };
        Self { what: family.to_string(), test }
    }

    /// What the parameters need, whichever code runs.
    pub fn of_interface(interface: &Interface) -> Vec<Self> {
        let mut kinds = interface.parameters.iter().map(|parameter| &parameter.kind);
        let has_images = kinds.any(|kind| matches!(kind, ParameterKind::Image { .. }));
        has_images.then(Self::images).into_iter().collect()
    }

    pub fn images() -> Self {
        Self { what: "images".into(), test: AtLeast(ffi::CL_DEVICE_IMAGE_SUPPORT, 1) }
    }
}

impl DriverOption {
    /// For OpenCL C on every device.
    pub fn for_source(text: impl Into<String>) -> Self {
        Self { text: text.into(), when: DeviceTest::ALWAYS, source_only: true, retry_only: false }
    }

    /// All that Quern's own kernels are built with.
    pub fn for_kernels(float: FloatMode, extensions: &[impl AsRef<str>]) -> Vec<Self> {
        // Without the macro, PoCL 7.1 declares no image functions in this version of the language.
        let mut options = vec![Self::for_source("-cl-std=CL1.2 -D__opencl_c_images=1")];
        // Drivers declare the sub-group functions only for their newest language.
        if extensions.iter().any(|name| name.as_ref() == extension::SUB_GROUPS) {
            let version = |major| Contains(ffi::CL_DEVICE_VERSION, format!("OpenCL {major}."));
            options[0].when = !Any(vec![version(2), version(3)]);
            options.extend([2, 3].map(|major| Self {
                when: version(major),
                ..Self::for_source(format!("-cl-std=CL{major}.0"))
            }));
        }
        // Some print their warnings, which are not the user's business.
        options.push(Self::for_source("-w"));
        // NVIDIA's compiler refuses some kernels over the metadata that it makes of `restrict`.
        options.push(Self { retry_only: true, ..Self::for_source("-Drestrict=") });
        options.extend(Self::for_floats(float));
        options
    }

    /// Adds the macros by which a kernel's dot products of bytes know what the device has.
    pub fn allow_dot_products(options: &mut Vec<Self>, target: Target) {
        const COMPUTE_CAPABILITY_MAJOR_NV: Query = 0x4000;
        let define = |text, when| Self { when, ..Self::for_source(text) };
        if target == Target::Cpu {
            // No query tells, but each of AMD's processors that has AVX-512 has VNNI.
            let is_amd = Contains(ffi::CL_DEVICE_NAME, "AMD".into());
            return options
                .push(define("-DQUERN_VNNI", All(vec![is_amd, Profile::Avx512.devices()])));
        }
        // Drivers declare the extension's functions only for their newest language.
        let is_new = Contains(ffi::CL_DEVICE_VERSION, "OpenCL 3.".into());
        let has_extension = All(vec![lists("cl_khr_integer_dot_product"), is_new]);
        for language in options.iter_mut().filter(|it| it.text.starts_with("-cl-std=")) {
            language.when = All(vec![language.when.clone(), !has_extension.clone()]);
        }
        let has_dp4a =
            vec![lists("cl_nv_device_attribute_query"), AtLeast(COMPUTE_CAPABILITY_MAJOR_NV, 7)];
        options.push(define("-cl-std=CL3.0 -DQUERN_KHR_DOT", has_extension));
        options.push(define("-DQUERN_DP4A", All(has_dp4a)));
        // Oclgrind defines the extension's own macro, and lacks its functions.
        options.push(define("-DQUERN_ARM_DOT", lists("cl_arm_integer_dot_product_int8")));
    }

    /// Whether it lets OpenCL C use an instruction that SPIR-V cannot name.
    pub fn is_shortcut(&self) -> bool {
        self.text.contains("-DQUERN_")
    }

    pub fn for_floats(float: FloatMode) -> Option<Self> {
        let (text, when) = match float {
            FloatMode::Strict => (
                "-cl-fp32-correctly-rounded-divide-sqrt",
                HasBits(ffi::CL_DEVICE_SINGLE_FP_CONFIG, ffi::CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT),
            ),
            FloatMode::Default => return None,
            FloatMode::Fast => ("-cl-mad-enable", DeviceTest::ALWAYS),
        };
        Some(Self { text: text.into(), when, source_only: false, retry_only: false })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use pretty_assertions::assert_eq;

    fn profile(kind: u64, vendor: u32, name: &str, lanes: u32) -> &'static str {
        let ask = |query| match query {
            ffi::CL_DEVICE_TYPE => Some(kind.to_ne_bytes().into()),
            ffi::CL_DEVICE_VENDOR_ID => Some(vendor.to_ne_bytes().into()),
            ffi::CL_DEVICE_NAME => Some(format!("{name}\0").into()),
            ffi::CL_DEVICE_NATIVE_VECTOR_WIDTH_INT => Some(lanes.to_ne_bytes().into()),
            _ => None,
        };
        Profile::of_device(&ask).name()
    }

    #[test]
    fn a_gpu_is_known_by_its_vendor_or_its_name() {
        let gpu = |vendor, name| profile(ffi::CL_DEVICE_TYPE_GPU, vendor, name, 16);
        assert_eq!(
            [0x10de, 0x1002, 0x8086, 0x5143, 0x13b5, 0].map(|vendor| gpu(vendor, "")),
            ["nvidia", "amd", "intel-gpu", "adreno", "mali", "gpu"]
        );
        assert_eq!(gpu(0xbf4d_3c4b, "QUALCOMM Adreno(TM)"), "adreno");
    }

    #[test]
    fn sub_groups_get_the_newest_language_and_only_that() {
        let options = DriverOption::for_kernels(FloatMode::Fast, &[extension::SUB_GROUPS]);
        let on = |version: &str| {
            let first = options.iter().filter(|it| !it.retry_only);
            let chosen = first.filter(|it| it.when.passes(&|_| Some(version.into())));
            itertools::join(chosen.map(|it| &it.text), " ")
        };
        assert_eq!(on("OpenCL 1.2 CUDA"), "-cl-std=CL1.2 -D__opencl_c_images=1 -w -cl-mad-enable");
        assert_eq!(on("OpenCL 2.1 AMD-APP"), "-cl-std=CL2.0 -w -cl-mad-enable");
        assert_eq!(on("OpenCL 3.0 PoCL"), "-cl-std=CL3.0 -w -cl-mad-enable");
    }

    #[test]
    fn a_cpu_is_known_by_its_vectors() {
        let cpu = |vendor, lanes| profile(ffi::CL_DEVICE_TYPE_CPU, vendor, "Intel", lanes);
        assert_eq!([4, 8, 16].map(|lanes| cpu(0x8086, lanes)), ["cpu", "avx2", "avx512"]);
        assert_eq!(cpu(0x13b5, 4), "neon");
        assert_eq!(profile(0xf, 0x042, "Oclgrind Simulator", 1), "cpu");
    }
}
