#define DEVICE static
#define GLOBAL
#include "faulty.h"

void sums(float *out, float *x, int *calls, int n) {
    for (int i = 0; i < n; i++) element(i, out, x, calls, n);
}
