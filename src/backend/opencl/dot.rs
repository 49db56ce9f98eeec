//! The functions that stand for [`Op::Dot`]. Each takes the best instruction that the driver's macros,
//! or the host's, say that the device has, and ends with a way that any device can take.

use std::collections::BTreeSet;
use std::fmt::{self, Write};
use std::iter::successors;

use itertools::Itertools;

use crate::ir::{Function, Op};
use crate::types::{Scalar, Type};

/// The narrowest vector that CPUs have instructions for.
const NARROWEST: u8 = 4;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Dot {
    lanes: u8,
    /// Where they differ, the unsigned operand comes first.
    signed: [bool; 2],
    is_short: bool,
}

/// Writes those that a kernel calls, under guards, since another kernel may have done so.
pub fn define_all(out: &mut String, function: &Function) -> fmt::Result {
    let called = function.body.walk().filter_map(|instruction| match instruction.op {
        Op::Dot { signed, is_short, addend, .. } => {
            Some(Dot::new(function.ty(addend).lanes, signed, is_short))
        }
        _ => None,
    });
    let needed: BTreeSet<_> = called.flat_map(|dot| successors(Some(dot), Dot::half)).collect();
    needed.into_iter().try_for_each(|dot| dot.define(out))
}

impl Dot {
    pub fn new(lanes: u8, [a, b]: [bool; 2], is_short: bool) -> Self {
        Self { lanes, signed: [a && b, a || b], is_short: is_short && lanes >= NARROWEST }
    }

    pub fn name(self) -> String {
        let suffix = if self.is_short { "_short" } else { "" };
        format!("quern_dot_{}{}{suffix}", self.letters(), self.lanes)
    }

    fn letters(self) -> String {
        self.signed.map(|signed| if signed { 's' } else { 'u' }).iter().collect()
    }

    fn is_mixed(self) -> bool {
        self.signed[0] != self.signed[1]
    }

    fn half(&self) -> Option<Self> {
        (self.lanes > NARROWEST).then_some(Self { lanes: self.lanes / 2, ..*self })
    }

    fn c_type(self, scalar: Scalar) -> String {
        Type::new(scalar, self.lanes).opencl_name()
    }

    fn define(self, out: &mut String) -> fmt::Result {
        let (name, [int, uint]) =
            (self.name(), [Scalar::I32, Scalar::U32].map(|it| self.c_type(it)));
        writeln!(out, "#ifndef {0}\n#define {0}", name.to_uppercase())?;
        let ways = match self.lanes {
            1 => {
                writeln!(
                    out,
                    "#ifdef QUERN_ARM_DOT\n#pragma OPENCL EXTENSION {ARM} : enable\n#endif"
                )?;
                vec![self.dp4a(), self.khronos(), self.arm_gpu()]
            }
            ..NARROWEST => Vec::new(),
            _ => [self.vnni(), self.pmaddubsw(), Some(self.pmaddwd()), self.neon(), self.wide()]
                .into_iter()
                .flatten()
                .collect(),
        };
        writeln!(out, "static inline {int} {name}({uint} a, {uint} b, {int} sum) {{")?;
        let indented = |code: &str| code.lines().map(|line| format!("    {line}")).join("\n");
        for (place, Way { condition, code }) in ways.iter().enumerate() {
            let directive = if place == 0 { "if" } else { "elif" };
            writeln!(out, "#{directive} {condition}\n{}", indented(code))?;
        }
        match ways[..] {
            [] => writeln!(out, "{}", indented(&self.portable()))?,
            _ => writeln!(out, "#else\n{}\n#endif", indented(&self.portable()))?,
        }
        writeln!(out, "}}\n#endif")
    }

    fn dp4a(self) -> Way {
        let [a, b] = self.signed.map(|signed| if signed { "s32" } else { "u32" });
        let operands = r#""+r"(sum) : "r"(a), "r"(b)"#;
        Way {
            condition: "defined(QUERN_DP4A)".into(),
            code: format!("__asm__(\"dp4a.{a}.{b} %0, %1, %2, %0;\" : {operands});\nreturn sum;"),
        }
    }

    /// The extension's forms that accumulate also saturate.
    fn khronos(self) -> Way {
        let result = if self.signed[1] { "int" } else { "uint" };
        let feature = "__opencl_c_integer_dot_product_input_4x8bit_packed";
        Way {
            condition: format!("defined(QUERN_KHR_DOT) && defined({feature})"),
            code: format!("return (uint)sum + dot_4x8packed_{}_{result}(a, b);", self.letters()),
        }
    }

    /// Arm's take bytes of one sign, so an unsigned one loses 128, which is then made up.
    fn arm_gpu(self) -> Way {
        let products = match self.signed {
            [false, false] => "arm_dot(as_uchar4(a), as_uchar4(b))",
            [true, true] => "arm_dot(as_char4(a), as_char4(b))",
            _ => {
                "arm_dot(as_char4(a ^ 0x80808080u), as_char4(b))\n    \
                 - arm_dot((char4)(-128), as_char4(b))"
            }
        };
        Way {
            condition: "defined(QUERN_ARM_DOT)".into(),
            code: format!("return (uint)sum + {products};"),
        }
    }

    /// Assembly, since PoCL's packages build for Skylake whatever the processor has.
    fn vnni(self) -> Option<Way> {
        self.is_mixed().then(|| Way {
            condition: "defined(__AVX512VL__) && (defined(QUERN_VNNI) || defined(__AVX512VNNI__))"
                .into(),
            code:
                "__asm__(\"vpdpbusd %2, %1, %0\" : \"+v\"(sum) : \"v\"(a), \"v\"(b));\nreturn sum;"
                    .into(),
        })
    }

    /// When the compiler has x86's built-ins for so many lanes, of which the narrowest need `sse`.
    fn on_x86(self, sse: &str) -> String {
        let feature = match self.lanes {
            16 => "AVX512BW",
            8 => "AVX2",
            _ => sse,
        };
        format!("defined(__{feature}__) && defined(__clang__)")
    }

    /// It saturates, so it suits only short products.
    fn pmaddubsw(self) -> Option<Way> {
        let (bytes, [int, uint]) =
            (4 * u32::from(self.lanes), [Scalar::I32, Scalar::U32].map(|it| self.c_type(it)));
        let bits = 8 * bytes;
        let code = format!(
            "typedef char c __attribute__((vector_size({bytes})));\n\
             typedef short s __attribute__((vector_size({bytes})));\n\
             s pairs = __builtin_ia32_pmaddubsw{bits}((c)a, (c)b);\n\
             {uint} fours = as_{uint}(__builtin_ia32_pmaddwd{bits}(pairs, (s)({uint})(0x10001u)));\n\
             return as_{int}(as_{uint}(sum) + fours);"
        );
        self.is_short.then(|| Way { condition: self.on_x86("SSSE3"), code })
    }

    /// The types `s` and `u` of 16-bit lanes, and the factors of the even bytes and the odd ones in them.
    fn in_shorts(self) -> (String, [(&'static str, String, String); 2]) {
        let bytes = 4 * u32::from(self.lanes);
        let types = [("s", "short"), ("u", "ushort")].map(|(name, scalar)| {
            format!("typedef {scalar} {name} __attribute__((vector_size({bytes})));\n")
        });
        let [[even_a, odd_a], [even_b, odd_b]] = [("a", self.signed[0]), ("b", self.signed[1])]
            .map(|(word, signed)| match signed {
                true => [format!("(s)((u){word} << 8) >> 8"), format!("(s){word} >> 8")],
                false => [format!("(s)({word} & 0xff00ffu)"), format!("(s)((u){word} >> 8)")],
            });
        (types.concat(), [("even", even_a, even_b), ("odd", odd_a, odd_b)])
    }

    fn pmaddwd(self) -> Way {
        let (bits, uint) = (32 * u32::from(self.lanes), self.c_type(Scalar::U32));
        let (mut code, factors) = self.in_shorts();
        for (name, a, b) in factors {
            code +=
                &format!("{uint} {name} = as_{uint}(__builtin_ia32_pmaddwd{bits}({a}, {b}));\n");
        }
        code += &format!("return as_{}(as_{uint}(sum) + even + odd);", self.c_type(Scalar::I32));
        Way { condition: self.on_x86("SSE2"), code }
    }

    /// Intel's CPU runtime has no x86 built-ins. It finds `pmaddwd` for a whole register only in products
    /// of 32 lanes, which OpenCL C lacks.
    fn wide(self) -> Option<Way> {
        let (mut code, factors) = self.in_shorts();
        code += "typedef int w __attribute__((vector_size(128)));\n";
        for (name, a, b) in factors {
            let [a, b] = [a, b].map(|it| format!("__builtin_convertvector({it}, w)"));
            code += &format!("w {name} = {a}\n    * {b};\n");
            let [first, second] = [0, 1].map(|first| {
                let lanes = (first..32).step_by(2).join(", ");
                format!("as_uint16(__builtin_shufflevector({name}, {name}, {lanes}))")
            });
            code += &format!("uint16 {name}_pairs = {first}\n    + {second};\n");
        }
        code += "return as_int16(as_uint16(sum) + (even_pairs + odd_pairs));";
        (self.lanes == 16).then(|| Way { condition: "defined(__INTEL_LLVM_COMPILER)".into(), code })
    }

    fn neon(self) -> Option<Way> {
        let (feature, instruction) = match self.signed {
            [false, false] => ("DOTPROD", "udot"),
            [true, true] => ("DOTPROD", "sdot"),
            _ => ("MATMUL_INT8", "usdot"),
        };
        let operands = r#""+w"(sum) : "w"(a), "w"(b)"#;
        let code = match self.lanes {
            NARROWEST => {
                format!(
                    "__asm__(\"{instruction} %0.4s, %1.16b, %2.16b\" : {operands});\nreturn sum;"
                )
            }
            _ => self.by_halves()?,
        };
        let condition = format!("defined(__aarch64__) && defined(__ARM_FEATURE_{feature})");
        Some(Way { condition, code })
    }

    fn by_halves(self) -> Option<String> {
        let (int, half) = (self.c_type(Scalar::I32), self.half()?.name());
        Some(format!("return ({int})({half}(a.lo, b.lo, sum.lo), {half}(a.hi, b.hi, sum.hi));"))
    }

    /// Vectors go by pairs of 16-bit lanes, in which compilers recognise their own instructions.
    fn portable(self) -> String {
        let [int, uint] = [Scalar::I32, Scalar::U32].map(|it| self.c_type(it));
        let sides = [("a", self.signed[0]), ("b", self.signed[1])];
        let total = |terms: &str| format!("return as_{int}(as_{uint}(sum) + as_{uint}({terms}));");
        match self.lanes {
            ..NARROWEST => {
                let products = [24, 16, 8, 0].map(|left| {
                    let [a, b] = sides.map(|(word, signed)| match signed {
                        true => format!("(as_{int}({word} << {left}) >> 24)"),
                        false => format!("as_{int}({word} << {left} >> 24)"),
                    });
                    format!("{a} * {b}")
                });
                format!("{int} products = {};\n{}", products.join("\n    + "), total("products"))
            }
            NARROWEST | 8 => {
                let pairs = 2 * self.lanes;
                let products = [("even", " << 8"), ("odd", "")].map(|(name, left)| {
                    let [a, b] = sides.map(|(word, signed)| {
                        let high = format!("as_ushort{pairs}({word}){left}");
                        match signed {
                            true => format!("convert_int{pairs}(as_short{pairs}({high}) >> 8)"),
                            false => format!("convert_int{pairs}(as_short{pairs}({high} >> 8))"),
                        }
                    });
                    format!("int{pairs} {name} = {a}\n    * {b};\n")
                });
                products.concat() + &total("(even.even + even.odd) + (odd.even + odd.odd)")
            }
            _ => self.by_halves().expect("the widest vectors have halves"),
        }
    }
}

/// Mali's extension.
const ARM: &str = "cl_arm_integer_dot_product_int8";

/// A function's body, for the devices of which a condition of the preprocessor holds.
struct Way {
    condition: String,
    code: String,
}
