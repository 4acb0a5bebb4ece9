// c = a × b, for square matrices of N rows.

void plain(float *c, const float *a, const float *b) {
    for (int row = 0; row < N; row++)
        for (int column = 0; column < N; column++) {
            double sum = 0;
            for (int k = 0; k < N; k++) sum += (double)a[row * N + k] * b[k * N + column];
            c[row * N + column] = sum;
        }
}

// The sums of one tile stay in registers, if the tile is small enough.
void tiled(float *restrict c, const float *restrict a, const float *restrict b) {
    for (int top = 0; top < N; top += ROWS)
        for (int left = 0; left < N; left += COLUMNS) {
            float sums[ROWS][COLUMNS] = {{0}};
            for (int k = 0; k < N; k++)
                for (int i = 0; i < ROWS; i++)
                    for (int j = 0; j < COLUMNS; j++) sums[i][j] += a[(top + i) * N + k] * b[k * N + left + j];
            for (int i = 0; i < ROWS; i++)
                for (int j = 0; j < COLUMNS; j++) c[(top + i) * N + left + j] = sums[i][j];
        }
}
