kernel void softmax(global const float *in, global float *out, int columns) {
  int tx = get_local_id(0), row = get_group_id(0);
  float most = -INFINITY;
  for (int i = tx; i < columns; i += 256) most = fmax(most, in[row * columns + i]);
  float peak = work_group_reduce_max(most);
  float sum = 0;
  for (int i = tx; i < columns; i += 256) sum += exp(in[row * columns + i] - peak);
  float total = work_group_reduce_add(sum);
  for (int i = tx; i < columns; i += 256)
    out[row * columns + i] = exp(in[row * columns + i] - peak) / total;
}
