"""`jax.jit`, with the options that XLA needs for our programs. A backend ignores another's."""

from functools import partial

import jax

OPTIONS = {
    # XLA's own CPU loops run small reductions up to twice as fast as the YNNPACK library.
    "xla_cpu_experimental_ynn_fusion_type": "",
    "xla_cpu_prefer_vector_width": 512,
}
# For loops of tiny steps, where handing a step to other threads costs more than the step.
SERIAL_PASSES = "cpu-parallel-task-assigner"
# Splitting the short sums of a block into a tree only slows them.
BLOCK_PASSES = f"{SERIAL_PASSES},tree_reduction_rewriter"

jit, serial_jit, block_jit = (
    partial(jax.jit, compiler_options=OPTIONS | {"xla_disable_hlo_passes": passes})
    for passes in ("", SERIAL_PASSES, BLOCK_PASSES)
)
