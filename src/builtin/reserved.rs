//! The words that generated OpenCL C cannot use as names.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use super::table;

/// Whether OpenCL C, its headers or a driver's might claim `name`.
///
/// Some families are claimed by prefix, so a safe name is made by adding at the front.
pub fn is_reserved(name: &str) -> bool {
    WORDS.contains(name)
        || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || name.ends_with("_t")
        || is_type(name)
        || table::find(name).is_some()
}

static WORDS: Words = Words::new(|| {
    words(
        "
    asm auto break case const continue default do else enum extern for goto if inline register
    restrict return signed sizeof static struct switch typedef typeof union unsigned void volatile
    while alignas alignof constexpr nullptr static_assert thread_local true false defined main
    kernel global local constant private generic read_only write_only read_write uniform pipe
    complex imaginary vec_step kernel_exec to_global to_local to_private read_pipe write_pipe
    enqueue_kernel and and_eq bitand bitor compl not not_eq or or_eq xor xor_eq linux unix i386
    NULL NAN INFINITY MAXFLOAT HUGE_VAL HUGE_VALF MAX_WORK_DIM CHAR_BIT CHAR_MAX CHAR_MIN SCHAR_MAX
    SCHAR_MIN UCHAR_MAX SHRT_MAX SHRT_MIN USHRT_MAX INT_MAX INT_MIN UINT_MAX LONG_MAX LONG_MIN
    ULONG_MAX M_E M_E_F M_E_H",
    )
});

static PREFIXES: Words = Words::new(|| {
    words(
        "
    _ cl_ CL_ cles_ clk_ CLK_ FLT_ DBL_ HALF_ FP_ M_PI M_LN M_LOG M_SQRT M_1_ M_2_ ATOMIC_ atomic_
    memory_order memory_scope as_ convert_ vload vstore get_kernel_ get_pipe_ reserve_read_
    reserve_write_ commit_read_ commit_write_ work_group_ sub_group_ intel_ amd_ arm_ qcom_ POCL_
    LLVM_ CLANG_ QUERN_ quern_dot_",
    )
});

static SCALARS: Words = Words::new(|| {
    words("bool char uchar short ushort int uint long ulong ulonglong half float double quad")
});

type Words = LazyLock<BTreeSet<&'static str>>;

fn words(text: &str) -> BTreeSet<&str> {
    text.split_whitespace().collect()
}

/// `float`, `uchar16`, and the reserved matrices such as `float4x4`.
fn is_type(name: &str) -> bool {
    let is_count = |count: &str| ["2", "3", "4", "8", "16"].contains(&count);
    let mut shapes = SCALARS.iter().filter_map(|scalar| name.strip_prefix(scalar));
    shapes.any(|shape| shape.is_empty() || shape.splitn(2, 'x').all(is_count))
}
