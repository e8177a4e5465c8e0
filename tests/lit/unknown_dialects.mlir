// RUN: mlir-opt %s --allow-unregistered-dialect -canonicalize -cse | FileCheck %s
// RUN: not mlir-opt %s 2>&1 | FileCheck %s --check-prefix=REFUSED

// REFUSED: 'own.make'
func.func @f() {
  // CHECK: %[[X:.*]] = "own.make"() <{size = 2 : i64}> {note} : () -> !own.thing<1>
  %x = "own.make"() <{size = 2}> {note} : () -> !own.thing<1>
  // CHECK: "own.loop"
  "own.loop"() ({
    // CHECK: "own.jump"(%[[X]])[^bb1]
    "own.jump"(%x)[^next] : (!own.thing<1>) -> ()
  ^next(%y: i32):
    "own.end"(%y) : (i32) -> ()
  }, {}) : () -> ()
  "own.return"() : () -> ()
}
