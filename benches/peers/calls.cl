// `../kernels/calls.qn` by hand, for one work-item.

kernel void least(float a, global float *u, global float *v, global float *r, int n) {
    for (int i = 0; i < n; i++) r[i] = a * u[i] + v[i];
}

// It takes offsets and a chunk size, as Quern's kernel does.
kernel void same(float a, global float *u, global float *v, global float *r, int n, int chunk,
                 long u0, long v0, long r0) {
    for (int i = 0; i < min(n, chunk); i++) r[r0 + i] = a * u[u0 + i] + v[v0 + i];
}

kernel void look(global float *cache, global float *seen, int position, int layer) {
    for (int i = 0; i <= position; i++) seen[i] = 0.5f * cache[position - i];
}

kernel void store(global float *cache, global float *seen, int position, int layer) {
    for (int i = 0; i <= position; i++) cache[i] = seen[i] + layer;
}
