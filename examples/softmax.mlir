// A function on tensors: it takes values and returns one, and allocates nothing itself.
//   mlirun run examples/softmax.mlir --input 2x2xf32=0,0,1,1
func.func @softmax(%x: tensor<?x2xf32>) -> tensor<?x2xf32> {
  %y = linalg.softmax dimension(1) ins(%x : tensor<?x2xf32>) outs(%x : tensor<?x2xf32>)
      -> tensor<?x2xf32>
  return %y : tensor<?x2xf32>
}
