// Hand-scheduled GPU kernels for the suite's sizes. `hand_gpu.py` picks one section with -D, and
// tries its settings. They show what an OpenCL driver can deliver, and which step pays. They
// assume round sizes and aligned buffers.

#define GROUP(n) __attribute__((reqd_work_group_size(n, 1, 1)))
#define UNROLL _Pragma("unroll")
#define SYNC() barrier(CLK_LOCAL_MEM_FENCE)
#define LANE ((int)get_local_id(0))
#define ITEM ((int)get_global_id(0))
#define TILE ((int)get_group_id(0))

// Combines a value over each aligned run of `width` work-items.
#if SHUFFLE
inline float other(float v, int distance) {
    float r;
    __asm__ volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, 0xffffffff;"
                     : "=f"(r)
                     : "f"(v), "r"(distance));
    return r;
}
#define COMBINE(v, op, width, cell) \
    UNROLL for (int d = (width < 32 ? width : 32) / 2; d; d /= 2) v = op(v, other(v, d)); \
    if (width > 32) { \
        SYNC(); \
        if (LANE % 32 == 0) cell[LANE / 32] = v; \
        SYNC(); \
        v = cell[LANE / width * (width / 32)]; \
        UNROLL for (int w = 1; w < width / 32; w++) v = \
            op(v, cell[LANE / width * (width / 32) + w]); \
    }
#else
#define COMBINE(v, op, width, cell) \
    SYNC(); \
    cell[LANE] = v; \
    SYNC(); \
    UNROLL for (int d = width / 2; d; d /= 2) { \
        if (LANE % width < d) cell[LANE] = op(cell[LANE], cell[LANE + d]); \
        SYNC(); \
    } \
    v = cell[LANE / width * width];
#endif
#define ADD(a, b) ((a) + (b))
#define SUM4(v) ((v).x + (v).y + (v).z + (v).w)

#ifdef SAXPY  // WIDE: 0 scalars, 1 vload4, 2 an aligned float4
kernel GROUP(256) void run(global const float *restrict u, global const float *restrict v,
                           global float *restrict y) {
    UNROLL for (int c = 0; c < CELLS; c++) {
        int i = (TILE * CELLS + c) * 256 + LANE;
#if WIDE == 0
        y[i] = 2 * u[i] + v[i];
#elif WIDE == 1
        vstore4(2 * vload4(i, u) + vload4(i, v), i, y);
#else
        ((global float4 *)y)[i] = 2 * ((global const float4 *)u)[i] + ((global const float4 *)v)[i];
#endif
    }
}
#endif

#ifdef SOFTMAX  // WIDTH work-items share a row, and keep it in registers
#define EACH (C / 4 / WIDTH)
kernel GROUP(256) void run(global const float4 *restrict x, global float4 *restrict y) {
    local float cell[256];
    int first = ITEM / WIDTH * (C / 4) + LANE % WIDTH;
    float4 v[EACH];
    float top = -INFINITY, total = 0;
    UNROLL for (int e = 0; e < EACH; e++) v[e] = x[first + e * WIDTH];
    UNROLL for (int e = 0; e < EACH; e++) top =
        fmax(top, fmax(fmax(v[e].x, v[e].y), fmax(v[e].z, v[e].w)));
    COMBINE(top, fmax, WIDTH, cell)
    UNROLL for (int e = 0; e < EACH; e++) {
        v[e] = exp(v[e] - top);
        total += SUM4(v[e]);
    }
    COMBINE(total, ADD, WIDTH, cell)
    UNROLL for (int e = 0; e < EACH; e++) y[first + e * WIDTH] = v[e] / total;
}
#endif

#ifdef COLUMNS  // the long axis is split among groups; `join` adds their shares
kernel GROUP(256) void run(global const float4 *restrict x, global float4 *restrict shares) {
    float4 total = 0;
    _Pragma("unroll 8") for (int r = 0; r < 262144 / SPLIT; r++) total +=
        x[(TILE * (262144 / SPLIT) + r) * 256 + LANE];
    shares[ITEM] = total;
}
#endif

#ifdef SPLIT
kernel GROUP(256) void join(global const float *restrict shares, global float *restrict y, int n) {
    local float cell[256];
    float total = 0;
    for (int s = LANE / 32; s < SPLIT; s += 8) total += shares[s * n + TILE * 32 + LANE % 32];
    cell[LANE] = total;
    SYNC();
    if (LANE >= 32) return;
    UNROLL for (int s = 1; s < 8; s++) total += cell[s * 32 + LANE];
    y[TILE * 32 + LANE] = total;
}
#endif

#ifdef HISTOGRAM  // COPIES of the counts in local memory, side by side
kernel GROUP(256) void run(global const uint4 *restrict x, global int *restrict counts) {
    local int own[256 * COPIES];
    for (int i = LANE; i < 256 * COPIES; i += 256) own[i] = 0;
    SYNC();
    for (int i = ITEM; i < 16384 * 1024; i += get_global_size(0)) {
        uint4 v = x[i];
        uint words[] = {v.x, v.y, v.z, v.w};
        UNROLL for (int b = 0; b < 16; b++)
            atomic_inc(&own[(words[b / 4] >> b % 4 * 8 & 255) * COPIES + LANE % COPIES]);
    }
    SYNC();
    int total = 0;
    UNROLL for (int c = 0; c < COPIES; c++) total += own[LANE * COPIES + (c + LANE) % COPIES];
    atomic_add(&counts[LANE], total);
}
#endif

#ifdef GREY  // four pixels are three words
kernel GROUP(256) void run(global const uint *restrict p, global uint *restrict y) {
    UNROLL for (int c = 0; c < CELLS; c++) {
        int i = (TILE * CELLS + c) * 256 + LANE;
        uint words[] = {p[3 * i], p[3 * i + 1], p[3 * i + 2]}, four = 0;
#define BYTE(b) (words[(b) / 4] >> (b) % 4 * 8 & 255)
        UNROLL for (int k = 0; k < 4; k++) four |=
            (77 * BYTE(3 * k) + 150 * BYTE(3 * k + 1) + 29 * BYTE(3 * k + 2) + 128) >> 8 << 8 * k;
        y[i] = four;
    }
}
#endif

#if defined BLUR || defined CORNERS  // a work-item takes 4 columns by ROWS, with no local memory
inline void eight(global const float *restrict x, int r, int c, float *p) {
    global const float *row = x + clamp(r, 0, N - 1) * N;
    float4 m = *(global const float4 *)(row + c);
    float2 a = c > 0 ? *(global const float2 *)(row + c - 2) : m.xx,
           b = c + 4 < N ? *(global const float2 *)(row + c + 4) : m.ww;
    p[0] = a.x;
    p[1] = a.y;
    p[2] = m.x;
    p[3] = m.y;
    p[4] = m.z;
    p[5] = m.w;
    p[6] = b.x;
    p[7] = b.y;
}
kernel GROUP(128) void run(global const float *restrict x, global float *restrict y) {
    int c = ITEM % (N / 4) * 4, r = ITEM / (N / 4) * ROWS;
    float p[ROWS + 4][8];
    UNROLL for (int i = 0; i < ROWS + 4; i++) eight(x, r + i - 2, c, p[i]);
#ifdef CORNERS  // all three stages at once; at an edge, the gradients are clamped too
    float dx[ROWS + 2][6], dy[ROWS + 2][6];
    UNROLL for (int i = 0; i < ROWS + 2; i++) {
        UNROLL for (int j = 0; j < 6; j++) {
            dx[i][j] = p[i + 1][j + 2] - p[i + 1][j];
            dy[i][j] = p[i + 2][j + 1] - p[i][j + 1];
        }
        if (c == 0) {
            dx[i][0] = dx[i][1];
            dy[i][0] = dy[i][1];
        }
        if (c + 4 == N) {
            dx[i][5] = dx[i][4];
            dy[i][5] = dy[i][4];
        }
    }
    UNROLL for (int j = 0; j < 6; j++) {
        if (r == 0) {
            dx[0][j] = dx[1][j];
            dy[0][j] = dy[1][j];
        }
        if (r + ROWS == N) {
            dx[ROWS + 1][j] = dx[ROWS][j];
            dy[ROWS + 1][j] = dy[ROWS][j];
        }
    }
#endif
    UNROLL for (int i = 0; i < ROWS; i++) {
        float o[4];
        UNROLL for (int j = 0; j < 4; j++) {
#ifdef BLUR
            float total = 0;
            UNROLL for (int a = 0; a < 5; a++) total +=
                p[i + a][j] + p[i + a][j + 1] + p[i + a][j + 2] + p[i + a][j + 3] + p[i + a][j + 4];
            o[j] = total / 25;
#else
            float xx = 0, yy = 0, xy = 0;
            UNROLL for (int t = 0; t < 9; t++) {
                float u = dx[i + t / 3][j + t % 3], v = dy[i + t / 3][j + t % 3];
                xx += u * u;
                yy += v * v;
                xy += u * v;
            }
            o[j] = xx * yy - xy * xy - 0.04f * (xx + yy) * (xx + yy);
#endif
        }
        *(global float4 *)(y + (r + i) * N + c) = (float4)(o[0], o[1], o[2], o[3]);
    }
}
#endif

#ifdef Q4  // a work-item takes whole blocks, of ROWS rows that share the loads of x
kernel GROUP(128) void run(global const half *restrict scales, global const uint4 *restrict nibbles,
                           global const float4 *restrict x, global float *restrict y) {
    local float cell[128];
    int first = ITEM / 32 * ROWS;
    float total[ROWS] = {0};
    for (int b = LANE % 32; b < 256; b += 32) {
        float v[32];
        UNROLL for (int i = 0; i < 8; i++) vstore4(x[8 * b + i], i, v);
        UNROLL for (int r = 0; r < ROWS; r++) {
            uint4 q = nibbles[(first + r) * 256 + b];
            uint words[] = {q.x, q.y, q.z, q.w};
            float part = 0;
            UNROLL for (int i = 0; i < 32; i++) {
                int shift = i % 4 * 8 + i / 16 * 4;
                uint word = words[i % 16 / 4];
#if MAGIC  // a small integer becomes a float through the bits of 2^23, with no conversion
                part += (as_float(word >> shift & 15 | 0x4b000000) - 8388616.0f) * v[i];
#else
                part += ((float)(word >> shift & 15) - 8) * v[i];
#endif
            }
            total[r] += vload_half((first + r) * 256 + b, scales) * part;
        }
    }
    UNROLL for (int r = 0; r < ROWS; r++) {
        COMBINE(total[r], ADD, 32, cell)
        if (LANE % 32 == 0) y[first + r] = total[r];
    }
}
#endif

#if defined MATMUL || defined CONV
// A group takes BM by BN, BK deep at a time; a work-item takes TM by TN, in runs of 4. AHEAD
// loads the next stretch into registers before working on this one, with two local buffers.
#define ITEMS (BM / TM * (BN / TN))
#define FROM_A ((BM * BK / 4 + ITEMS - 1) / ITEMS)
#define FROM_B ((BN * BK / 4 + ITEMS - 1) / ITEMS)
#ifdef SPLIT
#define DEPTH (K / SPLIT)
#else
#define DEPTH K
#endif
#if NARROW
#define FOUR(p) ((float4)((p)[0], (p)[1], (p)[2], (p)[3]))
#else
#define FOUR(p) (*(global const float4 *)(p))
#endif
inline float4 from_a(global const float *restrict a, int m, int k) {
#ifdef CONV  // rows are (picture, row, column), and the depth is (tap, channel)
    int i = k / CH / 3 - 1, j = k / CH % 3 - 1, r = m / SIDE % SIDE + i, c = m % SIDE + j;
    return m < M && r >= 0 && r < SIDE && c >= 0 && c < SIDE
               ? FOUR(a + (m + i * SIDE + j) * CH + k % CH)
               : (float4)0;
#else
    return FOUR(a + min(m, M - 1) * K + k);
#endif
}
kernel GROUP(ITEMS) void run(global const float *restrict a, global const float *restrict b,
                             global float *restrict c) {
    local float4 as[1 + AHEAD][BK][BM / 4 + 1], bs[1 + AHEAD][BK][BN / 4];
    const int across = (N + BN - 1) / BN, down = (M + BM - 1) / BM;
    int n0 = TILE % across * BN, m0 = TILE / across % down * BM, share = TILE / (across * down);
#if WARP  // 32 neighbouring work-items cover 4 by 8, not 2 by 16
    int tx = LANE % 8 + LANE / 32 % (BN / TN / 8) * 8,
        ty = LANE / 8 % 4 + LANE / 32 / (BN / TN / 8) * 4;
#else
    int tx = LANE % (BN / TN), ty = LANE / (BN / TN);
#endif
    float4 sum[TM][TN / 4] = {0}, ra[FROM_A], rb[FROM_B];
#define EACH(e, count, size) \
    UNROLL for (int e = 0, at = LANE; e < count; \
                e++, at += ITEMS) if (size * BK / 4 % ITEMS == 0 || at < size * BK / 4)
#define LOAD(k0) \
    EACH (e, FROM_A, BM) \
        ra[e] = from_a(a, m0 + at / (BK / 4), share * DEPTH + k0 + at % (BK / 4) * 4); \
    EACH (e, FROM_B, BN) \
        rb[e] = FOUR(b + (share * DEPTH + k0 + at / (BN / 4)) * N + \
                     min(n0 + at % (BN / 4) * 4, N - 4));
#define KEEP(side) \
    EACH (e, FROM_A, BM) { \
        local float *p = (local float *)as[side][at % (BK / 4) * 4] + at / (BK / 4); \
        p[0] = ra[e].x; \
        p[BM + 4] = ra[e].y; \
        p[2 * (BM + 4)] = ra[e].z; \
        p[3 * (BM + 4)] = ra[e].w; \
    } \
    EACH (e, FROM_B, BN) bs[side][at / (BN / 4)][at % (BN / 4)] = rb[e];
#if AHEAD
    LOAD(0)
    KEEP(0)
    SYNC();
#endif
    for (int k0 = 0, side = 0; k0 < DEPTH; k0 += BK, side ^= AHEAD) {
#if AHEAD
        if (k0 + BK < DEPTH) {
            LOAD(k0 + BK)
        }
#else
        LOAD(k0)
        KEEP(0)
        SYNC();
#endif
        UNROLL for (int k = 0; k < BK; k++) {
            float u[TM];
            float4 v[TN / 4];
            UNROLL for (int i = 0; i < TM / 4; i++) vstore4(as[side][k][i * (BM / TM) + ty], i, u);
            UNROLL for (int j = 0; j < TN / 4; j++) v[j] = bs[side][k][j * (BN / TN) + tx];
            UNROLL for (int i = 0; i < TM; i++) UNROLL for (int j = 0; j < TN / 4; j++) sum[i][j] +=
                u[i] * v[j];
        }
#if AHEAD
        if (k0 + BK < DEPTH) {
            KEEP(side ^ 1)
        }
#endif
        SYNC();
    }
    UNROLL for (int i = 0; i < TM; i++) UNROLL for (int j = 0; j < TN / 4; j++) {
        int m = m0 + (i / 4 * (BM / TM) + ty) * 4 + i % 4, n = n0 + (j * (BN / TN) + tx) * 4;
        if (m < M && n < N) *(global float4 *)(c + (share * M + m) * N + n) = sum[i][j];
    }
}
#endif

#ifdef UNITS
// x times w transposed on NVIDIA's matrix units, through inline PTX. Counted in 32-bit words, the
// fragments are the same for f16 (UNITS=16), i8 (8) and TF32 (32). A group takes 128 by 128, 16
// words deep. FEED: 0 plain local reads, 1 ldmatrix, 2 also cp.async.
#define WORDS (K * UNITS / 32)
#define ITEMS (32 * (128 / WM) * (128 / WN))
#define SHAPE " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
#define FRAGMENTS(a, b) "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1])
#if UNITS == 8
typedef int Sum;
#define MMA(d, a, b) \
    __asm__("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32" SHAPE \
            : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3]) \
            : FRAGMENTS(a, b))
#elif UNITS == 16
typedef float Sum;
#define MMA(d, a, b) \
    __asm__("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32" SHAPE \
            : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) \
            : FRAGMENTS(a, b))
#else
typedef float Sum;
#define MMA(d, a, b) \
    __asm__("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32" SHAPE \
            : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) \
            : FRAGMENTS(a, b))
#endif
#define ADDRESS(p) ((uint)(ulong)(p))
#define MATRICES(r0, r1, r2, r3, p) \
    __asm__ volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];" \
                     : "=r"(r0), "=r"(r1), "=r"(r2), "=r"(r3) \
                     : "r"(ADDRESS(p)) \
                     : "memory")
kernel GROUP(ITEMS) void run(global const uint4 *restrict x, global const uint4 *restrict w,
                             global Sum *restrict y) {
    local uint4 tile[2][2][128][5];  // buffer, operand, row; the fifth is padding
    int m0 = TILE / (N / 128) * 128, n0 = TILE % (N / 128) * 128, lane = LANE % 32;
    int wm = LANE / 32 / (128 / WN) * WM, wn = LANE / 32 % (128 / WN) * WN;
    Sum sum[WM / 16][WN / 8][4] = {0};
    uint4 next[2][512 / ITEMS];
#define EACH \
    UNROLL for (int o = 0; o < 2; o++) \
        UNROLL for (int e = 0, at = LANE; e < 512 / ITEMS; e++, at += ITEMS)
#define SOURCE(k) ((o ? w : x) + ((o ? n0 : m0) + at / 4) * (WORDS / 4) + (k) / 4 + at % 4)
#if FEED == 2
#define LOAD(k, side) \
    EACH \
        __asm__ volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"( \
                             ADDRESS(&tile[side][o][at / 4][at % 4])), \
                         "l"(SOURCE(k)) \
                         : "memory");
#define KEEP(side) __asm__ volatile("cp.async.wait_all;" ::: "memory");
#else
#define LOAD(k, side) \
    EACH \
        next[o][e] = *SOURCE(k);
#define KEEP(side) \
    EACH \
        tile[side][o][at / 4][at % 4] = next[o][e];
#endif
    LOAD(0, 0)
    KEEP(0)
    SYNC();
    for (int k = 0, side = 0; k < WORDS; k += 16, side ^= 1) {
        if (k + 16 < WORDS) {
            LOAD(k + 16, side ^ 1)
        }
        UNROLL for (int h = 0; h < 2; h++) {
            uint a[WM / 16][4], b[WN / 8][2];
#if FEED == 0
#define WORD(o, row, word) \
    ((local uint *)tile[side][o][(row) + lane / 4])[8 * h + (word) + lane % 4]
            UNROLL for (int i = 0; i < WM / 16; i++) UNROLL for (int p = 0; p < 4; p++) a[i][p] =
                WORD(0, wm + 16 * i + p % 2 * 8, p / 2 * 4);
            UNROLL for (int j = 0; j < WN / 8; j++) UNROLL for (int p = 0; p < 2; p++) b[j][p] =
                WORD(1, wn + 8 * j, p * 4);
#else
            UNROLL for (int i = 0; i < WM / 16; i++)
                MATRICES(a[i][0], a[i][1], a[i][2], a[i][3],
                         &tile[side][0][wm + 16 * i + lane % 16][2 * h + lane / 16]);
            UNROLL for (int j = 0; j < WN / 8; j += 2) MATRICES(
                b[j][0], b[j][1], b[j + 1][0], b[j + 1][1],
                &tile[side][1][wn + 8 * j + lane % 8 + lane / 16 * 8][2 * h + lane / 8 % 2]);
#endif
            UNROLL for (int i = 0; i < WM / 16; i++) UNROLL for (int j = 0; j < WN / 8; j++)
                MMA(sum[i][j], a[i], b[j]);
        }
        if (k + 16 < WORDS) {
            KEEP(side ^ 1)
        }
        SYNC();
    }
    UNROLL for (int i = 0; i < WM / 16; i++) UNROLL for (int j = 0; j < WN / 8; j++)
        UNROLL for (int p = 0; p < 4; p += 2) {
        int at = ((m0 + wm + 16 * i + lane / 4 + 4 * p) * N + n0 + wn + 8 * j) / 2 + lane % 4;
#if UNITS == 16
        vstorea_half2((float2)(sum[i][j][p], sum[i][j][p + 1]), at, (global half *)y);
#else
        ((global uint2 *)y)[at] = (uint2)(as_uint(sum[i][j][p]), as_uint(sum[i][j][p + 1]));
#endif
    }
}
#endif

#ifdef ATTENTION
// One pass, with no scores in memory. A group takes 64 queries and walks the keys 32 at a time;
// a work-item keeps 4 by 4 scores and 4 by 8 results, and rescales them as the greatest grows.
kernel GROUP(128) void run(global const float4 *restrict q, global const float4 *restrict k,
                           global const float4 *restrict v, global float4 *restrict y) {
    local float4 qs[64][17], ks[32][17], vs[32][16];
    local float ps[64][36] __attribute__((aligned(16))), cell[128];
    int head = TILE % HEADS * T, first = (T / 64 - 1 - TILE / HEADS) * 64, tx = LANE % 8,
        ty = LANE / 8;
    UNROLL for (int at = LANE; at < 1024; at += 128) qs[at / 16][at % 16] =
        q[(head + first) * 16 + at] * 0.125f;
    float4 sum[4][2] = {0};
    float top[4] = {-INFINITY, -INFINITY, -INFINITY, -INFINITY}, total[4] = {0};
    for (int key = 0; key < first + 64; key += 32) {
        SYNC();
        UNROLL for (int e = 0, at = LANE; e < 4; e++, at += 128) {
            ks[at / 16][at % 16] = k[(head + key) * 16 + at];
            vs[at / 16][at % 16] = v[(head + key) * 16 + at];
        }
        SYNC();
        float s[4][4] = {0};
        UNROLL for (int d = 0; d < 16; d++) UNROLL for (int i = 0; i < 4; i++)
            UNROLL for (int j = 0; j < 4; j++) {
            float4 a = qs[ty + 16 * i][d], b = ks[tx + 8 * j][d];
            s[i][j] += a.x * b.x;
            s[i][j] += a.y * b.y;
            s[i][j] += a.z * b.z;
            s[i][j] += a.w * b.w;
        }
        UNROLL for (int i = 0; i < 4; i++) {
            float most = top[i];
            UNROLL for (int j = 0; j < 4; j++) {
                if (key + tx + 8 * j > first + ty + 16 * i) s[i][j] = -INFINITY;
                most = fmax(most, s[i][j]);
            }
            COMBINE(most, fmax, 8, cell)
            float fade = exp(top[i] - most);
            top[i] = most;
            total[i] *= fade;
            sum[i][0] *= fade;
            sum[i][1] *= fade;
            UNROLL for (int j = 0; j < 4; j++) total[i] += ps[ty + 16 * i][tx + 8 * j] =
                exp(s[i][j] - most);
        }
        SYNC();
        UNROLL for (int j = 0; j < 32; j += 4) UNROLL for (int i = 0; i < 4; i++)
            UNROLL for (int h = 0; h < 2; h++) {
            float4 p = *(local float4 *)&ps[ty + 16 * i][j];
            sum[i][h] += p.x * vs[j][tx + 8 * h];
            sum[i][h] += p.y * vs[j + 1][tx + 8 * h];
            sum[i][h] += p.z * vs[j + 2][tx + 8 * h];
            sum[i][h] += p.w * vs[j + 3][tx + 8 * h];
        }
    }
    UNROLL for (int i = 0; i < 4; i++) {
        COMBINE(total[i], ADD, 8, cell)
        UNROLL for (int h = 0; h < 2; h++) y[(head + first + ty + 16 * i) * 16 + tx + 8 * h] =
            sum[i][h] / total[i];
    }
}
#endif
