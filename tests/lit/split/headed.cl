// Some authors head every function as Quern heads its kernels.

// RUN: %once quern split %s -o pieces; test "$(ls pieces)" = go.cl
// RUN: %once quern run pieces/go.cl --global 1 --input 3 --expect 6
// RUN: %once quern run %s --kernel go --global 1 --input 3 --expect 6

// A driver's error is at the line of the file, though only one piece is built.
// RUN: %once printf '// Function: a\nkernel void a() {}\n// Function: b\nkernel void b() { nope; }\n' > two.cl
// RUN: %once not quern run two.cl --kernel b --global 1 -D FLAG 2>&1 | FileCheck %s
// CHECK: two.cl:4:{{.*}}nope

// A macro may stand for the keyword.
// RUN: %once sed -i 's/kernel void b/KERNEL void b/' two.cl; quern split two.cl | count 2

// Function: scale
float scale(float x) { return 2 * x; }

// Function: go
kernel void go(global float *y) { y[0] = scale(y[0]); }
