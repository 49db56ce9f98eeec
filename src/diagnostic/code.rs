//! The index of error and warning codes.

use super::Severity;

macro_rules! codes {
    ($($text:literal $name:ident,)*) => {
        /// Identifies one kind of diagnostic. Errors start with `E`, warnings with `W`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Code {
            $($name,)*
        }

        impl Code {
            pub const ALL: &[Self] = &[$(Self::$name,)*];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$name => $text,)*
                }
            }
        }
    };
}

codes! {
    "E0001" Syntax,
    "E0401" Race,
    "E0402" DivergentBarrier,
    "E0403" InvalidSchedule,
    "E0404" InvalidSampler,
    "E0501" Limit,
}

impl Code {
    pub fn severity(self) -> Severity {
        if self.as_str().starts_with('W') { Severity::Warning } else { Severity::Error }
    }
}
