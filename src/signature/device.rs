//! Questions about a device, as data, so that a host can answer them without knowing why they
//! are asked.

use serde::{Deserialize, Serialize};

/// A `cl_device_info`, as `clGetDeviceInfo` takes it.
pub type Query = u32;

/// Something that is true or false of a device. A query that the driver refuses passes no test.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeviceTest {
    Equals(Query, u64),
    AtLeast(Query, u64),
    /// The answer has every one of these bits.
    HasBits(Query, u64),
    /// This is among the answer's words, which spaces separate.
    HasWord(Query, String),
    Contains(Query, String),
    All(Vec<Self>),
    Any(Vec<Self>),
    Not(Box<Self>),
}

/// Something without which a device cannot run some code.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Need {
    /// For a message: `f64 (cl_khr_fp64)`.
    pub what: String,
    pub test: DeviceTest,
}

/// Words for `clBuildProgram`, on the devices that pass a test.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DriverOption {
    pub text: String,
    pub when: DeviceTest,
    /// Whether it is left out for SPIR-V.
    pub source_only: bool,
    /// Whether it is left out until the driver has failed on the OpenCL C without it.
    pub retry_only: bool,
}

impl DeviceTest {
    pub const ALWAYS: Self = Self::All(Vec::new());

    /// `ask` gives the bytes of a driver's answer.
    pub fn passes(&self, ask: &impl Fn(Query) -> Option<Vec<u8>>) -> bool {
        let number = |query| {
            let bytes = ask(query)?;
            let narrow = bytes[..].try_into().map(|it| u32::from_ne_bytes(it).into());
            narrow.or_else(|_| bytes[..].try_into().map(u64::from_ne_bytes)).ok()
        };
        let text = |query| Some(String::from_utf8_lossy(&ask(query)?).replace('\0', ""));
        match self {
            Self::Equals(query, wanted) => number(*query) == Some(*wanted),
            Self::AtLeast(query, least) => number(*query) >= Some(*least),
            Self::HasBits(query, bits) => number(*query).is_some_and(|it| it & bits == *bits),
            Self::HasWord(query, word) => {
                text(*query).is_some_and(|text| text.split(' ').any(|it| it == word))
            }
            Self::Contains(query, part) => text(*query).is_some_and(|it| it.contains(part)),
            Self::All(tests) => tests.iter().all(|test| test.passes(ask)),
            Self::Any(tests) => tests.iter().any(|test| test.passes(ask)),
            Self::Not(test) => !test.passes(ask),
        }
    }
}

impl std::ops::Not for DeviceTest {
    type Output = Self;

    fn not(self) -> Self {
        Self::Not(Box::new(self))
    }
}
