; With no metadata, the types are all there is to go by.
;
; REQUIRES: llvm
; RUN: quern --dump-signature %s | FileCheck %s --match-full-lines

; CHECK:      void odd([i128], [<5 x float>], [{ i32, float }], ushort, local void*, [ptr addrspace(9)])
define spir_kernel void @odd(i128, <5 x float>, { i32, float }, i16 zeroext, ptr addrspace(3), ptr addrspace(9)) {
  ret void
}

; CHECK-NEXT: void loops(read_write image1d_buffer_t)
; CHECK-NEXT:   parameters: texels
; CHECK-NEXT:   built-ins: integer
; CHECK-NEXT:   unknown calls: _Z3sini, elsewhere, llvm.nvvm.read.ptx.sreg.tid.x
; CHECK-NOT:  {{.}}
define spir_kernel void @loops(target("spirv.Image", void, 5, 0, 0, 0, 0, 0, 2) %texels) {
  call spir_func void @again()
  ret void
}

define spir_func void @again() {
  call spir_func i32 @_Z3maxii(i32 1, i32 2)
  call spir_func void @elsewhere()
  call spir_func i32 @_Z3sini(i32 1)
  call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  call void @llvm.assume(i1 true)
  call spir_func void @again()
  ret void
}

declare spir_func i32 @_Z3maxii(i32, i32)
declare spir_func i32 @_Z3sini(i32)
declare spir_func void @elsewhere()
