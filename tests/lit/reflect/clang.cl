// Another compiler's kernels, as LLVM IR, bitcode and SPIR-V.
//
// REQUIRES: llvm, clang-22
// RUN: clang-22 -cl-std=CL1.2 -target spir64 -O0 -S -emit-llvm -cl-kernel-arg-info %s -o spir.ll
// RUN: quern --dump-signature spir.ll | FileCheck %s --match-full-lines --check-prefixes=CHECK,LLVM,NAMES
// RUN: clang-22 -cl-std=CL1.2 -target spir64 -O2 -c -emit-llvm %s -o spir.bc
// RUN: quern --dump-signature - < spir.bc | FileCheck %s --match-full-lines --check-prefixes=CHECK,LLVM
// RUN: clang-22 -cl-std=CL1.2 -target x86_64 -O0 -S -emit-llvm %s -o flat.ll
// RUN: quern --dump-signature flat.ll | FileCheck %s --match-full-lines --check-prefixes=CHECK,LLVM
// RUN: clang-22 -cl-std=CL1.2 -target spirv64 -O1 -c %s -o kernels.spv
// RUN: quern --dump-signature kernels.spv | FileCheck %s --match-full-lines --check-prefixes=CHECK,SPIRV

typedef float4 Pixel;
typedef struct { long a, b, c; } Triple;

__attribute__((noinline)) float root(float x) { return sqrt(x); }

// LLVM:       void spaces(global float*, constant float4*, local uint*, uchar, int3)
// SPIRV:      void spaces(global float*, constant float4*, local int*, uchar, int3)
// NAMES-NEXT:   parameters: out, table, count, step, at
// CHECK-NEXT:   required group size: 8, 4, 1
// CHECK-NEXT:   built-ins: atomic, maths, synchronisation, work-item
__attribute__((reqd_work_group_size(8, 4, 1)))
kernel void spaces(global float *restrict out, constant Pixel *table, local uint *count, uchar step,
                   int3 at) {
    atomic_add(count, step);
    barrier(CLK_LOCAL_MEM_FENCE);
    out[get_global_id(0)] = root(table[at.z].x);
}

// CHECK-NEXT: void images(read_only image2d_t, sampler_t, write_only image2d_array_t)
// NAMES-NEXT:   parameters: from, how, to
// CHECK-NEXT:   built-ins: image query height, image sampled-read float, image unsampled-read int, image write float
kernel void images(read_only image2d_t from, sampler_t how, write_only image2d_array_t to) {
    const int4 at = read_imagei(from, (int2)(get_image_height(from)));
    write_imagef(to, at, read_imagef(from, how, (float2)(0.5f)));
}

// CHECK-NEXT: void structure([%struct.Triple], global long*)
// NAMES-NEXT:   parameters: triple, out
kernel void structure(Triple triple, global long *out) { *out = triple.c; }

// CHECK-NEXT: void nothing()
// CHECK-NOT:  {{.}}
kernel void nothing() {}
