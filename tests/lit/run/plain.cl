// Someone else's kernel, as OpenCL C and as clang's SPIR-V.

// REQUIRES: clang-22
// RUN: arguments=(--global 4 --local 2 --input 4xf32=1,2,3,4 --input 10 --input 8 --input 4xf32)
// RUN: if [ %route = SOURCE ]; then file=%s; else file=swap.spv; \
// RUN:   clang-22 --target=spirv64v1.2 -O0 -cl-kernel-arg-info -D SIGN=-1 -c %s -o $file; fi
// RUN: %opencl $file -D SIGN=-1 "${arguments[@]}" | FileCheck %s
// CHECK: =4xf32=-20 -10 -40 -30

// RUN: { exits 2 %opencl $file -D SIGN=-1; not %opencl $file -D SIGN=-1 --global 5 --local 2; \
// RUN:   not %opencl $file -D SIGN=-1 --global 4 --input 4xf32 --input i32=1 -i 8 -i 4xf32; \
// RUN:   not %opencl $file -D SIGN=-1 --global 4 --input 4xf32; \
// RUN: } 2>&1 | FileCheck %s --check-prefix=WRONG
// WRONG: error: the plain kernel `swap` needs --global
// WRONG: error: --global [5] is not a multiple of the group [2, 1, 1]
// WRONG: error: `{{scale|arg1}}` holds f32, found i32
// WRONG: error: no argument was given for `float {{.*}}`, `local {{.*}}` or `global {{.*}}`

kernel void swap(global const float *x, float scale, local float *pair, global float *y) {
    pair[get_local_id(0)] = x[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    y[get_global_id(0)] = SIGN * scale * pair[1 - get_local_id(0)];
}
