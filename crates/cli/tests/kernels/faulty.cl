#define DEVICE
#define GLOBAL __global
#include "faulty.h"

__kernel void sums(__global float *out, __global float *x, __global int *calls, int n) {
    element(get_global_id(0), out, x, calls, n);
}
