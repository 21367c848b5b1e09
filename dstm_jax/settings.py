"""Process-wide settings, which change only when `configure` is called."""

import os

import jax
import joblib
import platformdirs

from dstm_jax.checks import check_whole
from dstm_jax.files import FilePath

MAX_CPU_DEVICES = 8  # each device holds its own table of counts


def configure(cpu_devices: int | None = None, compile_cache: FilePath | bool = True) -> None:
    """Make JAX use several cores and keep compiled programs. Call this before the first fit.

    `cpu_devices` defaults to the number of cores, up to 8. `compile_cache` is a folder, False for
    none, or True for JAX's own setting if it has one and the user's cache folder otherwise.
    """
    if cpu_devices is None:
        cpu_devices = min(joblib.cpu_count(), MAX_CPU_DEVICES)
    check_whole("cpu_devices", cpu_devices, 1)
    try:
        jax.config.update("jax_num_cpu_devices", cpu_devices)
    except RuntimeError:
        raise RuntimeError("call configure() before the first fit or other use of JAX") from None

    if compile_cache is True:
        default = platformdirs.user_cache_dir("dstm-jax")
        compile_cache = jax.config.values["jax_compilation_cache_dir"] or default
    if compile_cache is not False:
        jax.config.update("jax_compilation_cache_dir", os.fspath(compile_cache))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
