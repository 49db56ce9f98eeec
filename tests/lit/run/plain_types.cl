// Kernels as people write them: with typedefs, structs, raw bytes and headers.

// RUN: mkdir 'my headers' 'my code'; echo '#define GAIN 3.5f' > 'my headers/gain.h'
// RUN: echo '#include "gain.h"' > 'my code/near.h'; cp %s 'my code/k.cl'
// RUN: flags=('my code/k.cl' -I 'my headers' -D 'COUNT=unsigned int')
// RUN: run() { quern run "${flags[@]}" --via source --global 1 --kernel "$@"; }
// RUN: quern tensor 3xi32=0x40000000,5,0 -o @settings.bin
// RUN: run scale -i 12xu8=@settings.bin -i 3xf32=1,2,3 -i 2xf32=1,7 --expect x=2xf32=38,7
// RUN: run twice -i 1xf32=1.5 --expect bytes=1xf32=3

// A `typedef` of numbers takes those numbers or raw bytes, and no others of the same size in all.
// RUN: run scale -i 12xu8=@settings.bin -i 1,2,3 -i 1,7 --expect x=2xf32=38,7
// RUN: run scale -i 12xu8=@settings.bin -i 4xf32=1,2,3,0 -i 4xu8=0,0,128,63 -D size=1 --expect x=4xu8=0,0,24,66

// RUN: { not run scale -i 8xu8 -i 3xf32 -i 1xf32; not run scale -i 1 -i 3xf32 -i 1xf32; \
// RUN:   not run scale -i 3xf32 -i 3xf32 -i 2xf16; not run scale -i 3xf32 -i 3xf32 -i 1xi32; \
// RUN:   not run move -i 4x3xf32 -i 3xf32; not run move -i 3x4xf32 -i step=2xf32; \
// RUN: } 2>&1 | FileCheck %s --check-prefix=WRONG
// WRONG: error: `settings s`: it takes 12 bytes, found 8
// WRONG: error: the type of `settings s` is not known
// WRONG: error: `x` holds f32, found f16
// WRONG: error: `x` holds f32, found i32
// WRONG: error: `global point* points` has three lanes in the room of four
// WRONG: error: `global settings* step` has elements of 12 bytes, found 2xf32

// RUN: quern --dump-signature "${flags[@]}" | FileCheck %s
// CHECK-DAG: void scale(settings, point, global real*)
// CHECK-DAG: parameters: s, p, x
// CHECK-DAG: void twice(global uchar*)
// CHECK-DAG: void idle(const global int4*, constant float*, local short*, write_only image2d_t)
// CHECK-DAG: required group size: 4, 2, 1

#include "near.h"

typedef float real;
typedef float3 point;
typedef struct { float gain; COUNT count; char unused; } settings;

kernel void scale(settings s, point p, global real *x) {
    x[0] = x[0] * s.gain * s.count * GAIN + p.z;
}

kernel void move(global point *points, global settings *step) {}

kernel void twice(global uchar *bytes) {
    *(global float *)bytes *= 2;
}

__attribute__((reqd_work_group_size(4, 2, 1)))
kernel void idle(global const int4 *a, constant float *b, local short *c, write_only image2d_t d) {}
