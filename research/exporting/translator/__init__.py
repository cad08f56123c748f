"""Translates this package's kernels, and the plain NumPy code around them, into GDScript.

What is known at export, such as a game's tables and options, is computed by Python. The rest becomes typed
GDScript on flat arrays. A function is written once for each set of known arguments.

values        what an expression can stand for, and the type that holds two such values
scalars       arithmetic on single numbers
writer        the lines of GDScript, and its variables
arrays        views of arrays, and expressions over all their cells
records       NumPy's records, with an array for each field
built_ins     Python's and NumPy's functions, some of them by the stand-ins in `library`
expressions   evaluates a function's expressions
functions     translates statements, functions and calls
tidying       makes lines shorter and quicker, and pastes short functions into their callers
script        the finished text, with the points at which it can pause

It takes numbers, tuples, dicts with known keys, slices with a step of 1, arrays, records, None, and objects
whose attributes are set only when they are made. It takes `if`, `for` and `while`, but no recursion. Where it
differs from Python without saying so: `and` and `or` give only truth, an index that is computed in the game
does not count from the end, and numbers do not wrap around below 64 bits. All else raises `TranslationError`.
"""
