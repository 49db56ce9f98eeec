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
    "E0002" Unclosed,
    "E0003" MalformedLiteral,
    "E0004" Attribute,
    "E0101" UnknownName,
    "E0102" Duplicate,
    "E0103" Import,
    "E0104" Cycle,
    "E0105" Define,
    "E0106" ImportedExtent,
    "E0201" Mismatch,
    "E0202" Operand,
    "E0203" LiteralRange,
    "E0204" LiteralDivision,
    "E0205" Arguments,
    "E0206" Indexing,
    "E0207" Lanes,
    "E0208" InvalidType,
    "E0209" NoValue,
    "E0210" Format,
    "E0301" ReadOnly,
    "E0302" NotConstant,
    "E0303" NotLaunchTime,
    "E0304" Misplaced,
    "E0305" Jump,
    "E0306" Parameter,
    "E0307" Size,
    "E0308" SharedVariable,
    "E0401" Race,
    "E0402" DivergentBarrier,
    "E0403" InvalidSchedule,
    "E0404" InvalidSampler,
    "E0501" Limit,
    "E0901" Bug,
    "W0001" Unused,
    "W0002" NeverWritten,
    "W0003" Unreachable,
    "W0004" UnusedValue,
    "W0005" SerialLoop,
}

impl Code {
    /// Its section of `explanations.md`, from the heading on.
    pub fn explanation(self) -> Option<&'static str> {
        let index = include_str!("explanations.md");
        let mut sections = index.split("\n## ");
        sections.find(|section| section.starts_with(self.as_str())).map(str::trim_end)
    }

    pub fn severity(self) -> Severity {
        if self.as_str().starts_with('W') { Severity::Warning } else { Severity::Error }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use pretty_assertions::assert_eq;

    #[test]
    fn every_code_is_explained() {
        assert_eq!(Code::ALL.iter().find(|code| code.explanation().is_none()), None);
    }
}
