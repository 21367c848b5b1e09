"""What `configure` asks of JAX under Slurm. No cluster is looked for."""

import os
from unittest import mock

import jax
import pytest

import dstm_jax as dstm

ALL_VISIBLE, LEFT_TO_JAX = [], None  # JAX takes the GPU numbered SLURM_LOCALID


def task(n_tasks, local_id, **more):
    slurm = {"SLURM_STEP_NUM_NODES": "2", "SLURM_NTASKS": n_tasks, "SLURM_LOCALID": local_id}
    return {name: str(value) for name, value in (slurm | more).items()}


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        (task(2, 0, CUDA_VISIBLE_DEVICES="0,1,2,3"), ALL_VISIBLE),
        (task(2, 0), ALL_VISIBLE),
        (task(8, 3, CUDA_VISIBLE_DEVICES="0,1,2,3"), LEFT_TO_JAX),
        (task(8, 3), LEFT_TO_JAX),
        (task(8, 3, CUDA_VISIBLE_DEVICES="0"), ALL_VISIBLE),  # as under --gpus-per-task 1
        (task(8, 3, ROCR_VISIBLE_DEVICES="3"), ALL_VISIBLE),
        (task(2, 0, JAX_LOCAL_DEVICE_IDS="1,2"), LEFT_TO_JAX),
        ({"CUDA_VISIBLE_DEVICES": "0"}, LEFT_TO_JAX),
    ],
)
def test_slurm_tasks_use_every_gpu_once(environment, expected):
    with (
        mock.patch.object(jax.distributed, "initialize", autospec=True) as initialize,
        mock.patch.object(jax.config, "update"),
        mock.patch.dict(os.environ, environment, clear=True),
    ):
        dstm.configure(1, compile_cache=False, coordinator="auto")
    assert initialize.call_args.kwargs["local_device_ids"] == expected
