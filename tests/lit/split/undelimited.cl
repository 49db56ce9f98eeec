// An ordinary file has no delimiters, and its kernels stand among all that they share.

// REQUIRES: clang-22
// RUN: quern split %s | paste -s -d ' ' | grep -x 'first second either last'
// RUN: sed 's/$/\r/' %s | quern split - | paste -s -d ' ' | grep -x 'first second either last'
// RUN: quern split %s -o pieces
// RUN: defined() { clang-22 -Werror --target=spir64 -S -emit-llvm -o - "$@" \
// RUN:   | sed -n 's/^define.* spir_kernel void @\([a-z]*\).*/\1/p' | paste -s -d ' '; }
// RUN: test "$(defined pieces/first.cl)" = first
// RUN: test "$(defined pieces/second.cl)" = 'first second'
// RUN: test "$(defined pieces/either.cl -D WIDE)" = either
// RUN: test "$(defined pieces/last.cl)" = last
// RUN: not grep -x '// Doubles.' pieces/last.cl

#define GROUP(n) __attribute__((reqd_work_group_size(n, 1, 1)))
#define NOT_YET kernel void imagined() { /* nor
    this } */ \
    {
#define SCALE(name, by) int name(int x) { return by * x; }
typedef struct { int kernel_size; } settings;
SCALE(twice, 2)

// Doubles.
GROUP(4)
__kernel void first(global int *y) {
#define LATER 3
    #pragma unroll
    for (int i = 0; i < 2; i++) y[i] = twice('}');
}

/* kernel void commented() { */
constant int table[2] = { 1, 2 };
int helper(settings s) { return table[s.kernel_size]; }
kernel __attribute__((vec_type_hint(int))) void second(global int *y) { first(y); printf("{\"\n"); }

#ifdef WIDE
kernel void either(global long *y) {
#else
kernel void either(global int *y) {
#endif
    y[0] = 1;
}

void kernel last(global int *y, settings second) __attribute__((work_group_size_hint(1, 1, 1))) {
    y[0] = helper(second) + twice(LATER);
}
