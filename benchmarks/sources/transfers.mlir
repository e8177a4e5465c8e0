func.func @there_and_back(%in: memref<?xi8>, %out: memref<?xi8>) {
  %c0 = arith.constant 0 : index
  %n = memref.dim %in, %c0 : memref<?xi8>
  %copy = gpu.alloc (%n) : memref<?xi8>
  gpu.memcpy %copy, %in : memref<?xi8>, memref<?xi8>
  gpu.memcpy %out, %copy : memref<?xi8>, memref<?xi8>
  gpu.dealloc %copy : memref<?xi8>
  return
}
