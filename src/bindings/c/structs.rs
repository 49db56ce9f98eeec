//! Quern's structs as C declares them.

use itertools::Itertools;

use super::{scalar_type, write_comment};
use crate::bindings::{Structs, field_names, is_among, printable};
use crate::output::Outline;
use crate::signature::{FieldType, Record};

/// The keywords of C and C++, and the macros in lower case that compilers and their headers define.
const RESERVED: &str = "alignas alignof and and_eq asm auto bitand bitor bool break case catch char \
    char8_t char16_t char32_t class co_await co_return co_yield compl complex concept const \
    const_cast consteval constexpr constinit continue decltype default delete do double dynamic_cast \
    else enum errno explicit export extern false float for friend goto i386 if imaginary inline int \
    linux long math_errhandling mutable namespace new noexcept noreturn not not_eq nullptr operator \
    or or_eq private protected public register reinterpret_cast requires restrict return short \
    signed sizeof static static_assert static_cast stderr stdin stdout struct switch template this \
    thread_local throw true try typedef typeid typename typeof typeof_unqual union unix unsigned \
    using virtual void volatile wchar_t while xor xor_eq I";

pub fn declare(code: &mut Outline, name: &str, record: &Record, structs: &Structs) {
    write_comment(code, &printable(&record.doc));
    code.under(format!("typedef struct {name} {{"), |code| {
        for (name, field) in field_names(record, is_reserved).iter().zip(&record.fields) {
            let element = match &field.element {
                FieldType::Value(ty) => scalar_type(ty.scalar),
                FieldType::Record(inner) => format!("struct {}", structs.name_of(inner)),
            };
            let extents = field.shape().iter().map(|extent| format!("[{extent}]")).join("");
            write_comment(code, &printable(&field.doc));
            code.line(format!("{element} {name}{extents};"));
        }
    });
    code.line(format!("}} {name};"));
    code.line(format!("QUERN_ASSERT_SIZE({name}, {});", record.size));
    code.line("");
}

/// Macros are in capitals by custom. Only the implementation's own names end with an underscore.
fn is_reserved(name: &str) -> bool {
    let is_capitals = name.len() > 1 && !name.contains(char::is_lowercase);
    let is_private = name.strip_prefix('_').is_some_and(|it| it.starts_with(char::is_uppercase));
    match name.starts_with("__") {
        true => !name.ends_with("___"),
        false if name.ends_with('_') => false,
        false => is_capitals || is_private || name.starts_with("cl_") || is_among(RESERVED, name),
    }
}
