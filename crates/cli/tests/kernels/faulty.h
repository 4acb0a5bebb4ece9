// One element of a sum along rows, whose values are near 1e-6, with the fault that FAULT names if IS_ON.
// It is the same in C, OpenCL and CUDA.

enum {
    none, before_output, after_output, before_input, after_input, before_scratch, after_scratch, changes_input,
    partly_written, one_wrong, zeros, wrong_later, crashes, never_ends, other_order, reads_past, bad_syntax,
};
#define HAS(fault) (IS_ON && FAULT == fault)

DEVICE void element(int i, GLOBAL float *out, GLOBAL float *x, volatile GLOBAL int *calls, int n) {
    char compiles[HAS(bad_syntax) ? -1 : 1];
    if (i >= n || (HAS(partly_written) && i >= n - 8)) return;
    float sum = 0;
    for (int k = 0; k < K; k++) sum += x[i * K + (HAS(other_order) ? K - 1 - k : k) + (HAS(reads_past) && i == n - 1)];
    if (HAS(one_wrong) && i == 77) sum += 0.01f;
    if (HAS(wrong_later) && calls[i]++ >= 10) sum = -sum;
    out[i] = HAS(zeros) ? 0 : sum * 1e-6f;
    if (i != 0) return;

    if (HAS(before_output)) out[i - 1] = 0;
    if (HAS(after_output)) out[n] = 0;
    if (HAS(before_input)) x[i - 1] = 0;
    if (HAS(after_input)) x[n * K] = 0;
    if (HAS(before_scratch)) calls[i - 1] = 0;
    if (HAS(after_scratch)) calls[n] = 0;
    if (HAS(changes_input)) x[5] = 2;
    if (HAS(crashes)) calls[(long)n << 36] = 0;
    while (HAS(never_ends) && calls[0] == 0) {}
}
