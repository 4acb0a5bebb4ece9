// c = a × b, for square matrices of N rows.

__kernel void plain(__global float *c, __global const float *a, __global const float *b) {
    int column = get_global_id(0), row = get_global_id(1);
    if (row >= N || column >= N) return;
    float sum = 0;
    for (int k = 0; k < N; k++) sum += a[row * N + k] * b[k * N + column];
    c[row * N + column] = sum;
}

// A group stages a strip of each input in local memory. A work item's elements are BLOCK apart, so that
// neighbours read and write neighbouring addresses.
__kernel void tiled(__global float *c, __global const float *a, __global const float *b) {
    __local float of_a[ROWS * BLOCK][BLOCK], of_b[BLOCK][COLUMNS * BLOCK];
    int x = get_local_id(0), y = get_local_id(1);
    int left = get_group_id(0) * COLUMNS * BLOCK + x, top = get_group_id(1) * ROWS * BLOCK + y;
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
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < BLOCK; k++)
            for (int i = 0; i < ROWS; i++)
                for (int j = 0; j < COLUMNS; j++) sums[i][j] += of_a[y + i * BLOCK][k] * of_b[k][x + j * BLOCK];
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    for (int i = 0; i < ROWS; i++)
        for (int j = 0; j < COLUMNS; j++) {
            int row = top + i * BLOCK, column = left + j * BLOCK;
            if (row < N && column < N) c[row * N + column] = sums[i][j];
        }
}
