"""Prints what src/testing/conformance/hosts.rs expects of every host."""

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


def step(name: str, *calls: tuple[cla.Array, int]) -> None:
    traces = [handmade.keep(w, n).get() for w, n in calls]
    shown = [" ".join(map(str, words[:count])) + ";" for count, *words in traces]
    print(f"{name}:", *shown, host.kept_bytes, "bytes")


host, values = handmade.host_of(), np.arange(5, 13, dtype=np.int32)
w = cla.to_device(queue, values[:4])
step("unmarked", (w, 0), (w, 0), (w, 9))
whole = host.constant(values)
w, other = whole[:4], whole[4:]
step("marked", (w, 0), (w, 0), (w, 1), (w, 0), (w, 9))
step("another view", (other, 0), (other, 0), (w, 0))
handmade.lower(cla.Array(queue, (4,), np.int32, data=whole.base_data))
step("written by a call", (w, 0), (w, 0))
w -= 2
step("written by the caller", (w, 0), (w, 0))
host.kept_limit = 16
step("limited", (w, 0), (w, 1), (w, 1), (w, 9))
del whole, w, other
step("freed")
