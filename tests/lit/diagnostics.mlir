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
