"""Five launches of a kernel, a library reduction, and what the queue says of itself."""

import numpy as np
import pyopencl as cl
import pyopencl.array

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
source = "kernel void triple(global int *x, global int *y) { y[get_global_id(0)] = 3 * x[get_global_id(0)]; }"
triple = cl.Program(context, source).build().triple
x = pyopencl.array.to_device(queue, np.arange(1000, dtype=np.int32))
y = pyopencl.array.empty_like(x)
for _ in range(5):
    event = triple(queue, x.shape, None, x.data, y.data)
event.wait()

print("properties", queue.properties)
try:
    print(event.profile.end)
except cl.RuntimeError:
    print("profiling refused")
print("sum", pyopencl.array.sum(y).get(), y.get()[-3:])
