// RUN: mlir-opt %s -canonicalize -cse --mlir-print-ir-before=cse -o %t 2>&1 | FileCheck %s --check-prefix=BEFORE
// RUN: FileCheck %s --check-prefix=RESULT < %t
// RUN: mlir-opt %s -canonicalize -cse --mlir-print-ir-after-all -o %t 2>&1 | FileCheck %s --check-prefix=AFTER
// RUN: mlir-opt %s -cse --mlir-timing --dump-pass-pipeline -o %t 2>&1 | FileCheck %s --check-prefix=TIMES
// RUN: mlir-opt --list-passes | FileCheck %s --check-prefix=LIST

// BEFORE-NOT: (canonicalize)
// BEFORE: IR Dump Before CSE (cse)
// BEFORE-COUNT-2: arith.muli
// RESULT: arith.muli
// RESULT-NOT: arith.muli
// AFTER: IR Dump After {{.*}} (canonicalize)
// AFTER: IR Dump After CSE (cse)
// TIMES: builtin.module(cse)
// TIMES: %)  Parser
// TIMES-NEXT: %)  cse
// LIST: --nvvm-attach-target
// LIST: Options: {{.*}}chip
func.func @f(%x: i32) -> (i32, i32) {
  %a = arith.muli %x, %x : i32
  %b = arith.muli %x, %x : i32
  return %a, %b : i32, i32
}
