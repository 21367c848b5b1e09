"""Real short texts that need no download: the summary lines of SciPy's docstrings."""

import importlib
import inspect
import re

MODULES = (
    "cluster.hierarchy", "fft", "integrate", "interpolate", "linalg", "ndimage", "optimize",
    "signal", "signal.windows", "sparse", "sparse.csgraph", "sparse.linalg", "spatial",
    "spatial.distance", "special", "stats",
)  # fmt: skip
SIGNATURE = re.compile(r"[\w.]+\(")


def scipy_summaries() -> dict[str, list[str]]:
    """The columns `name`, `text` and `module`, with a row for each distinct summary."""
    names: dict[str, str] = {}
    for short_name in MODULES:
        module = importlib.import_module(f"scipy.{short_name}")
        for name in sorted(module.__all__):
            paragraphs = (inspect.getdoc(vars(module).get(name, "")) or "").split("\n\n")
            summary = next((p for p in paragraphs if not SIGNATURE.match(p.strip())), "")
            if callable(vars(module).get(name)) and summary:
                names.setdefault(" ".join(summary.split()), f"{module.__name__}.{name}")
    modules = [name.split(".")[1] for name in names.values()]
    return {"name": list(names.values()), "text": list(names), "module": modules}
