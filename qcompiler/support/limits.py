"""Limits that turn a hopeless compile into a quick error. Each is well above real use."""

MAX_NODES = 200_000
MAX_NESTING = 16  # of If, Loop and Scan
MAX_CALL_DEPTH = 64  # of functions that call functions
MAX_LOOP_ITERATIONS = 100_000
MAX_RUN_SECONDS = 600  # for one sample
MAX_TENSOR_BYTES = 16 << 30
MAX_FOLDED_BYTES = 32 << 20  # a constant that grows past this is computed at run time instead
MAX_UNROLLED_NODES = 20_000
MAX_UNROLLED_WEIGHTS = 1 << 20  # each step of an unrolled loop has its own copy, in the file or once it is loaded
