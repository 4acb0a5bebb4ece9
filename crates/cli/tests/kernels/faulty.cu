#define DEVICE __device__
#define GLOBAL
#include "faulty.h"

__global__ void sums(float *out, float *x, int *calls, int n) {
    element(blockIdx.x * blockDim.x + threadIdx.x, out, x, calls, n);
}
