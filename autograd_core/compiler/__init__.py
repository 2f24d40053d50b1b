"""From a Python function over scalars to native code.

    capture -> passes -> llvm -> runtime, and training on top

Each stage reads a `Graph`, and has a folder. `Program` and `Descent` drive them.
"""
