kernel void histogram(global const int *values, global int *bins, int n) {
  local int counts[256];
  int tx = get_local_id(0);
  counts[tx] = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  int first = get_global_id(0);
  int stride = get_num_groups(0) * 256;
  for (int i = first; i < n; i += stride) atomic_add(&counts[values[i] & 255], 1);
  barrier(CLK_LOCAL_MEM_FENCE);
  atomic_add(&bins[tx], counts[tx]);
}
