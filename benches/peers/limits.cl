// What the machine can do at best: the yardsticks for workloads that have no hand-written peer.

kernel void copy(global const float8 *from, global float8 *to) {
    size_t first = get_global_id(0) * 4096;
    for (size_t i = first; i < first + 4096; i++) to[i] = from[i];
}

// Twelve independent chains of 65536 multiply-adds on eight lanes each.
kernel void multiply_add(float factor, global float8 *result) {
    float8 chain[12];
    _Pragma("unroll") for (int c = 0; c < 12; c++) chain[c] = result[get_global_id(0)] + c;
    for (int i = 0; i < 65536; i++)
        _Pragma("unroll") for (int c = 0; c < 12; c++) chain[c] = chain[c] * factor + factor;
    _Pragma("unroll") for (int c = 1; c < 12; c++) chain[0] += chain[c];
    result[get_global_id(0)] = chain[0];
}
