// What reaches the driver's compiler.

// RUN: run() { quern run %s --via source --global 1 --input 3xi32 "$@"; }
// RUN: run --expect y=3xi32=0,0,0
// RUN: run -D FLAG --driver-options '-cl-fast-relaxed-math -DSTEP=7' --expect y=3xi32=1,1,7
// RUN: run -D FLAG=0 --expect y=3xi32=0,0,0

// RUN: quern --dump-signature %s --driver-options -DSPARE | FileCheck %s --check-prefix=SPARE
// SPARE: void spare(int)
// RUN: run -D SPARE -k report --dump-signature | FileCheck %s --implicit-check-not spare
// CHECK: void report(global int*)
// CHECK: y=3xi32=0 0 0

// RUN: echo 'const FLAG: bool = false; map f(a: i32, b: i32, c: i32) -> i32 { if FLAG { a } else { b + c } }' > f.qn
// RUN: quern run f.qn --device reference -D FLAG -i 1 -i 2 -i 3 --expect 1
// RUN: { exits 2 quern run f.qn --driver-options -w; not quern run f.qn -i b=2; not quern run f.qn -D =1; \
// RUN: } 2>&1 | FileCheck %s --check-prefix=WRONG
// WRONG: error: --driver-options is for plain .cl and .spv kernels
// WRONG: error: no argument was given for `a: i32` or `c: i32`
// WRONG: expected NAME or NAME=VALUE

kernel void report(global int *y) {
#if FLAG
    y[0] = 1;
#endif
#ifdef __FAST_RELAXED_MATH__
    y[1] = 1;
#endif
#ifdef STEP
    y[2] = STEP;
#endif
}

#ifdef SPARE
kernel void spare(int n) {}
#endif
