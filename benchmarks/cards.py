"""XLA's GPU compiler on a machine without a GPU, and what its output says of a program."""

import re
import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import jax
from jax.experimental import topologies
from jax.stages import Lowered
from jaxlib import _hlo, _jax  # type: ignore[attr-defined]

COMPILER = Path(sys.prefix, "cuda-compiler")
if not COMPILER.is_dir():
    raise SystemExit("the GPU compiler is missing; run .ci/install-cuda")
sys.path.append(str(COMPILER))
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_enable_compilation_cache", False)  # a cached program leaves no PTX to read

# The figures are those that XLA publishes, in xla/backends/gpu/target_config/specs.
FIELDS = (
    "cuda_compute_capability",
    "core_count",
    "fpus_per_core",
    "clock_rate_ghz",
    "memory_bandwidth",
    "device_memory_size",
    "l2_cache_size",
    "shared_memory_per_core",
    "shared_memory_per_block_optin",
)
HOPPER, AMPERE = "{ major: 9 feature_extension: ACCELERATED_FEATURES }", "{ major: 8 }"
CARDS = {
    "H100": (HOPPER, 132, 128, 1.98, 3352320 * 10**6, 81008 << 20, 50 << 20, 228 << 10, 227 << 10),
    "A100": (AMPERE, 108, 64, 1.41, 2039040 * 10**6, 81158 << 20, 40 << 20, 164 << 10, 163 << 10),
}
LIMITS = {
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "shared_memory_per_block": 48 << 10,
    "registers_per_core_limit": 2**16,
    "registers_per_block_limit": 2**16,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
}

# Nothing reads the machine code, so it need not be good.
QUICK_PTX = {"xla_dump_emitter_re": "ptx", "xla_gpu_disable_gpuasm_optimizations": True}
KERNEL = re.compile(r" (fusion|custom-call|copy|sort|all-[a-z]+(-start)?|reduce-scatter)\(")
INNER = re.compile(r"(?:body=|branch_computations=| call\(.*to_apply=)(\{.*?\}|\S+)")


class Cost(NamedTuple):
    """Of one call. A loop of unknown length counts as one trip, and a choice as its worst case."""

    launches: int
    open_loops: int  # the host must read their conditions
    bytes_moved: float


@cache
def devices_of(card: str, n: int) -> list[jax.Device]:
    """Devices that can be compiled for, and cannot run anything."""
    figures = LIMITS | dict(zip(FIELDS, CARDS[card], strict=True))
    info = " ".join(f"{name}: {value}" for name, value in figures.items())
    config = (
        f'gpu_device_info {{ {info} }} platform_name: "CUDA" '
        f'dnn_version_info {{ major: 9 minor: 10 }} device_description_str: "NVIDIA {card}"'
    )
    found = topologies.get_topology_desc(platform="cuda", target_config=config, topology=f"1x1x{n}")
    return found.devices


def compiled(lowered: Lowered, **options: Any) -> str:
    """The optimised HLO. `options` are added to the program's own."""
    options |= {"xla_gpu_autotune_level": 0, "xla_gpu_cuda_data_dir": f"{COMPILER}/nvidia/cu13"}
    return str(lowered.compile(options).as_text())


def faults(lowered: Lowered) -> list[str]:
    """Why the program would fail on its card, or be slow or inexact there."""
    with tempfile.TemporaryDirectory() as dump:
        try:
            compiled(lowered, xla_dump_to=dump, **QUICK_PTX)
        except jax.errors.JaxRuntimeError as error:
            return [f"does not compile: {str(error).splitlines()[0]}"]
        ptx = "".join(file.read_text() for file in Path(dump).glob("*.ptx"))
    products = re.findall(r"stablehlo\.dot_general .*f32>$", lowered.as_text(), re.MULTILINE)
    found = {
        "compare-and-swap loop": re.search(r"\batom\S*\.cas\b", ptx),
        "product in short floats": any("[HIGHEST, HIGHEST]" not in line for line in products),
    }
    return [fault for fault, present in found.items() if present]


def cost(lowered: Lowered) -> Cost:
    text = compiled(lowered)
    found = re.findall(r"^(?:ENTRY )?((%\S+) [^\n]*\{\n.*?\n\})$", text, re.MULTILINE | re.DOTALL)
    computations = {name: source for source, name in found}

    def moved_in_one_trip(name: str) -> float:
        """XLA's own estimate, which knows nothing of a loop's length."""
        earlier = list(computations.values())[: list(computations).index(name)]
        source = "\n".join(["HloModule part", *earlier, f"ENTRY {computations[name]}"])
        module = _hlo.hlo_module_from_text(re.sub(r"stack_frame_id=\d+", "", source))
        return _jax.hlo_module_cost_analysis(jax.devices()[0].client, module)["bytes accessed"]

    def of(name: str) -> Cost:
        launches, open_loops, moved = 0, 0, moved_in_one_trip(name)
        for line in computations[name].splitlines():
            launches += bool(KERNEL.search(line))
            if inner := INNER.search(line):
                worst = max(re.findall(r"%[\w.-]+", inner[1]), key=of)
                known = re.search(r'"known_trip_count":\{"n":"(\d+)"', line)
                each, trips = of(worst), int(known[1]) if known else 1
                launches += trips * each.launches
                open_loops += trips * each.open_loops + (" while(" in line and not known)
                moved += trips * each.bytes_moved - moved_in_one_trip(worst)
        return Cost(launches, open_loops, moved)

    return of(re.findall(r"^ENTRY (\S+)", text, re.MULTILINE)[0])
