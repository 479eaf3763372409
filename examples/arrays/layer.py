"""gelu(x @ w + bias) on the device named by the argument.

PYTHONPATH=build/python python examples/arrays/layer.py cpu
"""

import sys

import outboard as ob

with ob.device(sys.argv[1] if sys.argv[1:] else None) as device:
    x = device.array([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]])
    w = device.weights([[1.0, 0.0], [0.0, 1.0], [0.0, 1.0]], type="float16")
    bias = device.array([-2.0, -1.5])
    for row in ob.gelu(x @ w + bias).numpy():
        print(f"{row[0]:.3f} {row[1]:.3f}")
