"""Programs with loops and branches: ours as a user writes them, and each peer's as an expert would.

`plain` has the programs, `problems` their inputs, and `cases` the rows of the table. Each `with_`
module has a function `ways`, which gives that peer's ways of finding a value and gradient.
`arrays` has the rows for programs that are written in NumPy.
"""
