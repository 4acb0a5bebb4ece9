// c = a × b, for square matrices of N rows.

#include <metal_stdlib>
using namespace metal;

kernel void plain(device float *c, device const float *a, device const float *b, uint2 at [[thread_position_in_grid]]) {
    int column = at.x, row = at.y;
    if (row >= N || column >= N) return;
    float sum = 0;
    for (int k = 0; k < N; k++) sum += a[row * N + k] * b[k * N + column];
    c[row * N + column] = sum;
}

// A block stages a strip of each input in shared memory. A thread's elements are BLOCK apart, so that
// neighbours read and write neighbouring addresses.
kernel void tiled(device float *c, device const float *a, device const float *b,
                  uint2 own [[thread_position_in_threadgroup]], uint2 block [[threadgroup_position_in_grid]]) {
    threadgroup float of_a[ROWS * BLOCK][BLOCK], of_b[BLOCK][COLUMNS * BLOCK];
    int x = own.x, y = own.y;
    int left = block.x * COLUMNS * BLOCK + x, top = block.y * ROWS * BLOCK + y;
    float sums[ROWS][COLUMNS] = {{0}};

    for (int from = 0; from < N; from += BLOCK) {
        for (int i = 0; i < ROWS; i++) {
            int row = top + i * BLOCK;
            of_a[y + i * BLOCK][x] = row < N && from + x < N ? a[row * N + from + x] : 0;
        }
        for (int j = 0; j < COLUMNS; j++) {
            int column = left + j * BLOCK;
            of_b[y][x + j * BLOCK] = from + y < N && column < N ? b[(from + y) * N + column] : 0;
        }
        threadgroup_barrier(mem_flags::mem_threadgroup);
        for (int k = 0; k < BLOCK; k++)
            for (int i = 0; i < ROWS; i++)
                for (int j = 0; j < COLUMNS; j++) sums[i][j] += of_a[y + i * BLOCK][k] * of_b[k][x + j * BLOCK];
        threadgroup_barrier(mem_flags::mem_threadgroup);
    }

    for (int i = 0; i < ROWS; i++)
        for (int j = 0; j < COLUMNS; j++) {
            int row = top + i * BLOCK, column = left + j * BLOCK;
            if (row < N && column < N) c[row * N + column] = sums[i][j];
        }
}
