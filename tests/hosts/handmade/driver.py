"""Prints what src/conformance/hosts.rs expects of every host."""

import handmade
import numpy as np
import pyopencl as cl
import pyopencl.array as cla

queue = handmade.default_queue()


def run(buffer: cl.Buffer, offset: int, n: int) -> None:
    x = cla.Array(queue, (1,), np.int32, data=buffer, offset=4 * offset)
    try:
        count, *words = handmade.probe(x, n).get()
        print(*words[:count])
    except (handmade.ArgumentError, handmade.FaultError) as failure:
        print(failure)


memory = np.zeros(1024, np.uint8)
part = memory[-memory.ctypes.data % 128 + 8 :][:256]
own = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 256)
lent = cl.Buffer(queue.context, cl.mem_flags.USE_HOST_PTR, hostbuf=part)
for case in (own, 0, 0), (own, 4, 3), (lent, 0, 1), (lent, 6, 1), (own, 0, 9), (own, 0, -1):
    run(*case)
try:
    handmade.needy()
except handmade.UnsupportedError as refusal:
    print(refusal)
