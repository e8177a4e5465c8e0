// Host code that needs every conversion. It prints only numbers.
memref.global "private" constant @primes : memref<2x3xi32> = dense<[[2, 3, 5], [7, 11, 13]]>
memref.global "private" @count : memref<index> = dense<40>

func.func private @split(%x: i32, %m: memref<?xi32, strided<[?], offset: ?>>) -> (i32, i32) {
  %c1 = arith.constant 1 : index
  %y = memref.load %m[%c1] : memref<?xi32, strided<[?], offset: ?>>
  %q = arith.floordivsi %x, %y : i32
  %r = arith.ceildivsi %x, %y : i32
  return %q, %r : i32, i32
}

func.func private @forget_rank(%m: memref<2x3xi32>) -> memref<*xi32> {
  %u = memref.cast %m : memref<2x3xi32> to memref<*xi32>
  return %u : memref<*xi32>
}

func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = index.constant 2
  %c3 = index.add %c1, %c2
  %x = arith.constant -100 : i32
  %primes = memref.get_global @primes : memref<2x3xi32>
  %copy = memref.alloc() {alignment = 128} : memref<2x3xi32>
  memref.copy %primes, %copy : memref<2x3xi32> to memref<2x3xi32>
  scf.for %i = %c0 to %c3 step %c1 {
    %column = memref.subview %copy[0, %i] [%c2, 1] [%c1, 1]
        : memref<2x3xi32> to memref<?xi32, strided<[?], offset: ?>>
    %q, %r = func.call @split(%x, %column) : (i32, memref<?xi32, strided<[?], offset: ?>>) -> (i32, i32)
    vector.print %q : i32
    vector.print %r : i32
    %folded = affine.apply affine_map<(d0) -> ((d0 - 4) mod 3 + (d0 - 4) floordiv 3 + 10)>(%i)
    %name = scf.index_switch %i -> index
    case 1 { scf.yield %folded : index }
    default {
      %twice = arith.addi %folded, %folded : index
      scf.yield %twice : index
    }
    vector.print %name : index
  }
  %flat = memref.collapse_shape %copy [[0, 1]] : memref<2x3xi32> into memref<6xi32>
  %tail = vector.transfer_read %flat[%c3], %x : memref<6xi32>, vector<5xi32>
  vector.print %tail : vector<5xi32>
  %unranked = call @forget_rank(%copy) : (memref<2x3xi32>) -> memref<*xi32>
  %size = memref.dim %unranked, %c1 : memref<*xi32>
  vector.print %size : index
  %count = memref.get_global @count : memref<index>
  %start = memref.load %count[] : memref<index>
  %steps:2 = scf.while (%n = %start, %k = %c0) : (index, index) -> (index, index) {
    %more = arith.cmpi ugt, %n, %c1 : index
    scf.condition(%more) %n, %k : index, index
  } do {
  ^bb0(%n: index, %k: index):
    %half = arith.divui %n, %c2 : index
    %next = arith.addi %k, %c1 : index
    scf.yield %half, %next : index, index
  }
  vector.print %steps#1 : index
  %f = arith.constant 6.25 : f32
  %root = math.sqrt %f : f32
  vector.print %root : f32
  memref.dealloc %copy : memref<2x3xi32>
  return
}
