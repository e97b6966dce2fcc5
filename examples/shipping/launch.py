"""Launches the winner for a size, using only best.json and PyOpenCL.

Run it with: python3 launch.py results/saxpy 16384
"""

import json
import math
import sys
from pathlib import Path

import numpy as np
import pyopencl as cl

folder, n = Path(sys.argv[1]), int(sys.argv[2])
winners = json.loads((folder / "best.json").read_text())["winners"]
winner = min(winners, key=lambda winner: abs(math.log(winner["problem"]["n"] / n)))
launch = winner["launches"][0]

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
defines = "".join(f"#define {name} {text}\n" for name, text in launch["defines"].items())
program = cl.Program(context, defines + (folder / launch["source"]).read_text())
kernel = cl.Kernel(program.build(launch["options"]), launch["entry"])

values = np.arange(n, dtype=np.float32)
x, y = (cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=values) for _ in range(2))
group = launch["local"][0]
groups = math.ceil(n / (group * winner["params"]["PER_ITEM"]))
kernel(queue, [groups * group], [group], np.int32(n), x, y)
result = np.empty_like(values)
cl.enqueue_copy(queue, result, y)

names = (f"{name}={value}" for name, value in (winner["problem"] | winner["params"]).items())
print(f"{' '.join(names)}: {np.count_nonzero(result != 4 * values)} wrong")
