"""Process-wide settings, which change only when `configure` is called."""

import os
import re
from typing import Any

import jax
import joblib
import platformdirs

from dstm_jax.checks import check_whole
from dstm_jax.files import FilePath

MAX_CPU_DEVICES = 8  # each device holds its own table of counts
SILENCE_SECONDS = 30  # after which another process counts as lost


def configure(
    cpu_devices: int | None = None,
    compile_cache: FilePath | bool = True,
    *,
    coordinator: str | None = None,
    n_processes: int | None = None,
    process_id: int | None = None,
) -> None:
    """Make JAX use several cores and keep compiled programs. Call this before the first fit.

    `cpu_devices` defaults to the number of cores, up to 8. `compile_cache` is a folder, False for
    none, or True for JAX's own setting if it has one and the user's cache folder otherwise.

    To fit on several hosts, each gives the `coordinator`, which is process 0's "host:port", with
    `n_processes` and its own `process_id`. "auto" has JAX find all three, under Slurm or on TPUs.
    """
    if cpu_devices is None:
        cpu_devices = min(joblib.cpu_count(), MAX_CPU_DEVICES)
    check_whole("cpu_devices", cpu_devices, 1)
    try:
        jax.config.update("jax_num_cpu_devices", cpu_devices)
    except RuntimeError:
        raise RuntimeError("call configure() before the first fit or other use of JAX") from None
    if (coordinator, n_processes, process_id) != (None, None, None):
        _join(coordinator, n_processes, process_id)

    if compile_cache is True:
        default = platformdirs.user_cache_dir("dstm-jax")
        compile_cache = jax.config.values["jax_compilation_cache_dir"] or default
    if compile_cache is not False:
        jax.config.update("jax_compilation_cache_dir", os.fspath(compile_cache))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def _join(coordinator: str | None, n_processes: Any, process_id: Any) -> None:
    jax.config.update("jax_enable_preemption_service", False)  # it would swallow SIGTERM
    patience: dict[str, Any] = {"heartbeat_timeout_seconds": SILENCE_SECONDS}
    if coordinator == "auto":
        # Left to itself, JAX gives a Slurm task one GPU. An empty list hides none.
        ids: list[int] | None = [] if _has_its_gpus_to_itself() else None
        jax.distributed.initialize(
            num_processes=n_processes, process_id=process_id, local_device_ids=ids, **patience
        )
        return
    if not re.fullmatch(r".+:\d+", str(coordinator)):
        raise ValueError(f"coordinator must be 'host:port' or 'auto', not {coordinator!r}")
    check_whole("n_processes", n_processes, 1)
    check_whole("process_id", process_id, 0, n_processes - 1)
    # By default JAX would listen on every interface, and look for a cluster to join.
    jax.distributed.initialize(
        coordinator,
        n_processes,
        process_id,
        coordinator_bind_address=coordinator,
        cluster_detection_method="deactivate",
        **patience,
    )


def _has_its_gpus_to_itself() -> bool:
    """Whether this is a Slurm task that is alone on its node, or is shown only its own GPU."""
    if "SLURM_LOCALID" not in os.environ or os.environ.get("JAX_LOCAL_DEVICE_IDS"):
        return False
    alone = os.environ.get("SLURM_NTASKS", "1") == os.environ.get("SLURM_STEP_NUM_NODES")
    shown = os.environ.get("CUDA_VISIBLE_DEVICES") or os.environ.get("ROCR_VISIBLE_DEVICES")
    return alone or (shown is not None and "," not in shown)
