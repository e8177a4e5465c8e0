// PASS: loop-invariant-code-motion
// GONE: scf\.for[^}]*arith\.muli
// MADE: scf\.for[^}]*arith\.divsi
func.func @sum(%n: index, %x: i32, %y: i32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %total = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %x) -> i32 {
    %product = arith.muli %x, %y : i32
    %quotient = arith.divsi %x, %y : i32
    %term = arith.addi %product, %quotient : i32
    %next = arith.addi %sum, %term : i32
    scf.yield %next : i32
  }
  vector.print %total : i32
  return
}
func.func @main() {
  %c0 = arith.constant 0 : index
  %c3 = arith.constant 3 : index
  %zero = arith.constant 0 : i32
  %two = arith.constant 2 : i32
  %nine = arith.constant 9 : i32
  call @sum(%c3, %nine, %two) : (index, i32, i32) -> ()
  call @sum(%c0, %nine, %zero) : (index, i32, i32) -> ()
  return
}
// -----
// PASS: sccp
// GONE: arith\.(muli|cmpi)
// MADE: arith\.constant 42 : i32
func.func private @twice(%x: i32) -> i32 {
  %two = arith.constant 2 : i32
  %y = arith.muli %x, %two : i32
  return %y : i32
}
func.func @settle(%again: i1, %other: i32) {
  %start = arith.constant 21 : i32
  cf.br ^head(%start : i32)
^head(%x: i32):
  %is_same = arith.cmpi eq, %x, %start : i32
  cf.cond_br %is_same, ^same, ^head(%other : i32)
^same:
  cf.cond_br %again, ^head(%x : i32), ^end
^end:
  %y = call @twice(%x) : (i32) -> i32
  vector.print %y : i32
  vector.print %other : i32
  return
}
func.func @main() {
  %false = arith.constant false
  %five = arith.constant 5 : i32
  call @settle(%false, %five) : (i1, i32) -> ()
  return
}
// -----
// PASS: affine-loop-invariant-code-motion
// GONE: affine\.for %arg\d+ = 0 to 3 [^}]*affine\.load %\w+\[%arg\d+\] : memref<2xi32>
// MADE: affine\.for %arg\d+ = 0 to 3 [^}]*affine\.load %\w+\[0\]
// PASS: affine-parallelize
// MADE: affine\.for %arg\d+ = 0 to 3
// GONE: affine\.for %arg\d+ = 0 to 2 \{\s*affine\.store
memref.global "private" @scales : memref<2xi32> = dense<[3, 5]>
func.func @main() {
  %one = arith.constant 1 : i32
  %scales = memref.get_global @scales : memref<2xi32>
  %cells = memref.alloc() : memref<4xi32>
  affine.for %i = 0 to 2 {
    affine.store %one, %cells[%i] : memref<4xi32>
  }
  affine.for %i = 0 to 2 {
    affine.for %j = 0 to 3 {
      %scale = affine.load %scales[%i] : memref<2xi32>
      %old = affine.load %cells[0] : memref<4xi32>
      %new = arith.muli %old, %scale : i32
      affine.store %new, %cells[0] : memref<4xi32>
    }
  }
  %x = affine.load %cells[0] : memref<4xi32>
  vector.print %x : i32
  return
}
// -----
// PASS: affine-loop-normalize
// GONE: step|affine\.for %\w+ = [^0]
// PASS: affine-loop-normalize=promote-single-iter
// GONE: affine\.for %\w+ = 0 to 1\b
func.func @count(%n: index) {
  affine.for %i = 2 to %n step 3 {
    affine.for %j = affine_map<(i) -> (i)>(%i) to min affine_map<(i) -> (i + 4, 9)>(%i) step 2 {
      vector.print %j : index
    }
  }
  affine.for %i = 7 to 9 step 4 {
    vector.print %i : index
  }
  %sum = affine.parallel (%i) = (3) to (symbol(%n)) step (2) reduce ("addi") -> i64 {
    %x = arith.index_cast %i : index to i64
    affine.yield %x : i64
  }
  vector.print %sum : i64
  return
}
func.func @main() {
  %n = arith.constant 12 : index
  call @count(%n) : (index) -> ()
  return
}
// -----
// PASS: affine-loop-tile=tile-size=4
// MADE: (step 4[^}]*){3}
// PASS: affine-loop-tile=tile-sizes=2,3 separate
// MADE: step 2[^}]*step 3[^}]*step 4[^}]*affine\.if
// PASS: affine-loop-tile=cache-size=1
// MADE: (affine\.for[^}]*){6}
// PASS: affine-parallelize
// MADE: affine\.parallel[^}]*affine\.parallel[^}]*affine\.for
// PASS: affine-parallelize=max-nested=1
// GONE: affine\.parallel[^}]*affine\.parallel
!m = memref<7x7xi32>
func.func @square(%a: !m, %c: !m) {
  affine.for %i = 0 to 7 {
    affine.for %j = 0 to 7 {
      affine.for %k = 0 to 7 {
        %x = affine.load %a[%i, %k] : !m
        %y = affine.load %a[%k, %j] : !m
        %old = affine.load %c[%i, %j] : !m
        %product = arith.muli %x, %y : i32
        %twice = arith.addi %old, %old : i32
        %new = arith.addi %twice, %product : i32
        affine.store %new, %c[%i, %j] : !m
      }
    }
  }
  return
}
memref.global "private" @sums : !m = dense<1>
func.func @main() {
  %c0 = arith.constant 0 : index
  %a = memref.alloc() : !m
  %c = memref.get_global @sums : !m
  linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]} outs(%a : !m) {
  ^bb0(%old: i32):
    %i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %x = arith.subi %i, %j : index
    %y = arith.index_cast %x : index to i32
    linalg.yield %y : i32
  }
  call @square(%a, %c) : (!m, !m) -> ()
  %pad = arith.constant 0 : i32
  %all = vector.transfer_read %c[%c0, %c0], %pad : !m, vector<7x7xi32>
  vector.print %all : vector<7x7xi32>
  return
}
// -----
// PASS: affine-parallelize=parallel-reductions
// MADE: reduce \("addi", "muli"\)
// PASS: affine-parallelize
// GONE: affine\.parallel
memref.global "private" @data : memref<4xi32> = dense<[3, -8, 9, 2]>
func.func @main() {
  %data = memref.get_global @data : memref<4xi32>
  %start = arith.constant 5 : i32
  %sum, %product = affine.for %i = 0 to 4 iter_args(%a = %start, %b = %start) -> (i32, i32) {
    %x = affine.load %data[%i] : memref<4xi32>
    %c = arith.addi %a, %x : i32
    %d = arith.muli %x, %b : i32
    affine.yield %c, %d : i32, i32
  }
  vector.print %sum : i32
  vector.print %product : i32
  return
}
// -----
// PASS: sccp
// GONE: arith\.muli %\w+, %\w+ : index
func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %last = scf.for %i = %c0 to %c3 step %c1 iter_args(%n = %c1) -> index {
    %next = arith.addi %n, %n : index
    scf.yield %next : index
  }
  %sum = scf.parallel (%i) = (%c0) to (%c3) step (%c1) init (%c3) -> index {
    scf.reduce(%c3 : index) {
    ^bb0(%x: index, %y: index):
      %both = arith.addi %x, %y : index
      scf.reduce.return %both : index
    }
  }
  vector.print %sum : index
  %chosen = scf.index_switch %c1 -> index
  case 3 { scf.yield %last : index }
  case 1 { scf.yield %c3 : index }
  default { scf.yield %sum : index }
  %least = affine.min affine_map<(x) -> (x * 2, 7)>(%chosen)
  %square = arith.muli %least, %least : index
  vector.print %square : index
  return
}
// -----
// PASS: affine-parallelize
// MADE: affine\.parallel [^{]* step \(2\)
// MADE: affine\.for %\w+ = 0 to 5 step 2
// PASS: loop-invariant-code-motion
// GONE: step 2 \{[^}]*affine\.for
memref.global "private" @cells : memref<8xi32> = dense<[1, 2, 3, 4, 5, 6, 7, 8]>
func.func @main() {
  %cells = memref.get_global @cells : memref<8xi32>
  %one = arith.constant dense<1> : vector<2xi32>
  affine.for %i = 0 to 8 step 2 {
    %eight = affine.for %j = 0 to 3 iter_args(%x = %one) -> vector<2xi32> {
      %twice = arith.addi %x, %x : vector<2xi32>
      affine.yield %twice : vector<2xi32>
    }
    %pair = affine.vector_load %cells[%i] : memref<8xi32>, vector<2xi32>
    %more = arith.addi %pair, %eight : vector<2xi32>
    affine.vector_store %more, %cells[%i] : memref<8xi32>, vector<2xi32>
  }
  affine.for %i = 0 to 5 step 2 {
    %pair = affine.vector_load %cells[%i] : memref<8xi32>, vector<2xi32>
    affine.vector_store %pair, %cells[%i + 1] : memref<8xi32>, vector<2xi32>
  }
  %all = affine.vector_load %cells[0] : memref<8xi32>, vector<8xi32>
  vector.print %all : vector<8xi32>
  return
}
