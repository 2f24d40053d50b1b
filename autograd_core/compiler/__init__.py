"""From a Python function over scalars to native code.

    record -> products -> derive -> lower -> schedule -> native

Each stage reads a `Graph` and is described in its module. `Program` and `Descent` drive them.
"""
