// A layer of a neural network: out = max(x * w + bias, 0). Its three ops become one kernel.
#each = affine_map<(i, j) -> (i, j)>
#column = affine_map<(i, j) -> (j)>

func.func @dense(%x: tensor<256x512xf32>, %w: tensor<512x128xf32>, %bias: tensor<128xf32>)
    -> tensor<256x128xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<256x128xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<256x128xf32>) -> tensor<256x128xf32>
  %sums = linalg.matmul ins(%x, %w : tensor<256x512xf32>, tensor<512x128xf32>)
      outs(%zeros : tensor<256x128xf32>) -> tensor<256x128xf32>
  %out = linalg.generic {indexing_maps = [#column, #each], iterator_types = ["parallel", "parallel"]}
      ins(%bias : tensor<128xf32>) outs(%sums : tensor<256x128xf32>) {
  ^bb0(%b: f32, %sum: f32):
    %shifted = arith.addf %sum, %b : f32
    %positive = arith.maximumf %shifted, %zero : f32
    linalg.yield %positive : f32
  } -> tensor<256x128xf32>
  return %out : tensor<256x128xf32>
}
