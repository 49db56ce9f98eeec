//! Guesses at what a misspelt name meant.

use crate::diagnostic::Diagnostic;

/// Adds a hint naming the candidate nearest to `wrong`, if one is near enough to be a slip.
pub fn nearest<S: AsRef<str>>(
    error: Diagnostic,
    wrong: &str,
    candidates: impl IntoIterator<Item = S>,
) -> Diagnostic {
    let (lowercase, tolerance) = (wrong.to_ascii_lowercase(), (wrong.len() + 1) / 3);
    let near = candidates.into_iter().filter_map(|candidate| {
        let candidate = candidate.as_ref();
        // No name that anyone types is longer, and the distance takes quadratic time.
        if candidate.len().abs_diff(wrong.len()) > tolerance || wrong.len() > 64 {
            return None;
        }
        let distance = strsim::osa_distance(&lowercase, &candidate.to_ascii_lowercase());
        (distance <= tolerance && candidate != wrong).then(|| (distance, candidate.to_owned()))
    });
    match near.min() {
        Some((_, name)) => error.hint(format!("did you mean `{name}`?")),
        None => error,
    }
}

/// What to write for a name that only OpenCL C has.
pub fn opencl_name(name: &str) -> Option<String> {
    let advice = match name {
        "INFINITY" | "HUGE_VALF" | "HUGE_VAL" => "write `inf`",
        "NAN" => "write `nan`",
        "M_PI" | "M_PI_F" => "write `pi`",
        "FLT_MAX" | "MAXFLOAT" => "write `f32::MAX`",
        "INT_MAX" => "write `i32::MAX`",
        "CLK_LOCAL_MEM_FENCE" | "CLK_GLOBAL_MEM_FENCE" => {
            "`barrier()` takes no flags: it fences local and global memory"
        }
        "sincos" => "there are no pointers: call `sin` and `cos`",
        "modf" => "there are no pointers: call `trunc`, and subtract",
        "frexp" => "there are no pointers: call `ilogb` and `ldexp`",
        "remquo" => "there are no pointers: call `remainder`",
        "lgamma_r" => "there are no pointers: call `lgamma`",
        "sampler_t" => "write `sampler`",
        "void" => "leave out the `->` and the type",
        _ if name.starts_with("image") && name.ends_with("_t") => {
            "an image is written `image2d<f32>[H, W]`"
        }
        _ => return crate::syntax::opencl_type(name).map(|ty| format!("write `{ty}`")),
    };
    Some(advice.to_owned())
}
