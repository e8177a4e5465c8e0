// The twins of kernels.mlir and examples/matmul.mlir. Like MLIR's `index`, sizes have 64 bits.
#include "timing.cuh"

struct Matrix {
  float *data;
  size_t rows, columns;
  __device__ float &operator()(size_t row, size_t column) { return data[row * columns + column]; }
};

__global__ void add(const float *a, const float *b, float *c, size_t n) {
  size_t i = blockIdx.x * size_t(256) + threadIdx.x;
  if (i < n) c[i] = a[i] + b[i];
}

__global__ void transpose(Matrix in, Matrix out) {
  __shared__ float tile[32][33];
  size_t left = blockIdx.x * size_t(32), top = blockIdx.y * size_t(32);
  for (size_t k = 0; k < 32; k += 8) {
    size_t y = threadIdx.y + k, row = top + y, column = left + threadIdx.x;
    if (row < in.rows && column < in.columns) tile[y][threadIdx.x] = in(row, column);
  }
  __syncthreads();
  for (size_t k = 0; k < 32; k += 8) {
    size_t y = threadIdx.y + k, row = left + y, column = top + threadIdx.x;
    if (row < in.columns && column < in.rows) out(row, column) = tile[threadIdx.x][y];
  }
}

__global__ void row_sums(Matrix in, float *out) {
  __shared__ float partial[256];
  float sum = 0;
  for (size_t i = threadIdx.x; i < in.columns; i += 256) sum += in(blockIdx.x, i);
  partial[threadIdx.x] = sum;
  for (size_t level = 0; level < 8; level++) {
    size_t half = 128 >> level;
    __syncthreads();
    if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
  }
  if (threadIdx.x == 0) out[blockIdx.x] = partial[0];
}

__device__ float element_or_zero(Matrix m, size_t row, size_t column) {
  return row < m.rows && column < m.columns ? m(row, column) : 0.0f;
}

__global__ void matmul(Matrix a, Matrix b, Matrix c) {
  __shared__ float a_tile[16][16], b_tile[16][16];
  size_t tx = threadIdx.x, ty = threadIdx.y;
  size_t column = blockIdx.x * size_t(16) + tx, row = blockIdx.y * size_t(16) + ty;
  float sum = 0;
  for (size_t start = 0; start < a.columns; start += 16) {
    float from_a = element_or_zero(a, row, start + tx);
    float from_b = element_or_zero(b, start + ty, column);
    a_tile[ty][tx] = from_a;
    b_tile[ty][tx] = from_b;
    __syncthreads();
    for (size_t k = 0; k < 16; k++) sum += a_tile[ty][k] * b_tile[k][tx];
    __syncthreads();
  }
  if (row < c.rows && column < c.columns) c(row, column) = sum;
}

// A host array's copy on the device, which goes back when it ends.
struct Mirror : Matrix {
  float *host;
  size_t bytes;
  Mirror(float *host, size_t rows, size_t columns)
      : Matrix{nullptr, rows, columns}, host(host), bytes(rows * columns * sizeof(float)) {
    CHECK(cudaMalloc(&data, bytes));
    CHECK(cudaMemcpy(data, host, bytes, cudaMemcpyDefault));
  }
  ~Mirror() {
    CHECK(cudaMemcpy(host, data, bytes, cudaMemcpyDefault));
    CHECK(cudaFree(data));
  }
};

static unsigned blocks(size_t n, size_t each) { return (n + each - 1) / each; }

extern "C" double time_add(int repeats, size_t n, float *a, float *b, float *c) {
  Mirror x(a, 1, n), y(b, 1, n), z(c, 1, n);
  return seconds_each(repeats, [&] { add<<<blocks(n, 256), 256>>>(x.data, y.data, z.data, n); });
}

extern "C" double time_transpose(int repeats, size_t n, float *a, float *b) {
  Mirror in(a, n, n), out(b, n, n);
  dim3 grid(blocks(n, 32), blocks(n, 32)), block(32, 8);
  return seconds_each(repeats, [&] { transpose<<<grid, block>>>(in, out); });
}

extern "C" double time_row_sums(int repeats, size_t n, float *a, float *b) {
  Mirror in(a, n, n), out(b, 1, n);
  return seconds_each(repeats, [&] { row_sums<<<n, 256>>>(in, out.data); });
}

extern "C" double time_matmul(int repeats, size_t n, float *a, float *b, float *c) {
  Mirror x(a, n, n), y(b, n, n), z(c, n, n);
  dim3 grid(blocks(n, 16), blocks(n, 16)), block(16, 16);
  return seconds_each(repeats, [&] { matmul<<<grid, block>>>(x, y, z); });
}
