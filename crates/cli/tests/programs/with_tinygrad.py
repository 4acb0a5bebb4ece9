"""A small network, and the number of launches as tinygrad's own binding saw them."""

from tinygrad import Tensor
from tinygrad.runtime.autogen import opencl

launches = 0
enqueue = opencl.clEnqueueNDRangeKernel


def counting(*arguments):
    global launches
    launches += 1
    return enqueue(*arguments)


opencl.clEnqueueNDRangeKernel = counting
weights = (Tensor.arange(256).reshape(16, 16) / 256 - 0.4).realize()
x = Tensor([[float(n) for n in range(16)]])
for _ in range(3):
    x = (x @ weights).relu().softmax().realize()
print(x.tolist(), f"launches {launches};")
