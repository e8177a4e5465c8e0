// RUN: mlir-opt %s --split-input-file --verify-diagnostics | FileCheck %s
// RUN: not mlir-opt %s --split-input-file 2>&1 | FileCheck %s --check-prefix=ERRORS
// RUN: sed 's/{{redef/{{other/' %s | not mlir-opt -split-input-file -verify-diagnostics 2>&1 \
// RUN: | FileCheck %s --check-prefix=UNMET

// CHECK: func.func @fine
func.func @fine() {
  return
}

// -----

// expected-note @below {{first defined here}}
func.func private @twice()
// ERRORS: diagnostics.mlir:[[@LINE+4]]:1: error: redefinition
// UNMET: error: unexpected error: redefinition
// UNMET: error: expected error "otherinition" was not produced
// expected-error @+1 {{redefinition}}
func.func private @twice()

// -----

func.func @f(%x: i32) {
  // ERRORS: diagnostics.mlir:[[@LINE+1]]:{{[0-9]+}}: error:
  %y = arith.addf %x, %x : i32 // expected-error-re {{but got {{i[0-9]+}}}}
  return
}

// -----

// Each function has its own first error, whether the parser or the verifier finds it.
func.func @first(%x: i32) -> f32 {
  // expected-error @+1 {{f32}}
  return %x : i32
}
func.func @second(%x: i32) {
  // expected-error @+1 {{undefined value}}
  %y = arith.addi %x, %z : i32
  return
}
func.func @third(%x: i32) {
  // expected-error @+1 {{undefined symbol}}
  call @absent() : () -> ()
  call @second(%x) : (i32) -> ()
  return
}
