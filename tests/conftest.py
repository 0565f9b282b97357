import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from palmjax.config import load_config
from palmjax.data.synthetic import draw_palm

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]

# A run that takes seconds: the student's layers on small synthetic images.
TINY = {
    "data.palms": 8,
    "data.images_per_session": 2,
    "model.name": "student",
    "model.size": 48,
    "train.steps": 4,
    "train.palms_per_batch": 4,
    "train.images_per_palm": 2,
}


def pytest_configure(config):
    """Shares compiled programs among workers, subprocesses and later runs of the tests."""
    if cache := getattr(config, "cache", None):
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache.mkdir("jax")))
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.05")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Workers share a GPU.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(scope="session", autouse=True)
def isolated_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PALMJAX_CACHE", str(tmp_path_factory.mktemp("cache")))
        # An empty directory, so that no test downloads the hand networks.
        patch.setenv("PALMJAX_HAND_MODELS", str(tmp_path_factory.mktemp("no-networks")))
        patch.delenv("TFDS_DATA_DIR", raising=False)
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def rois():
    """Synthetic ROIs [palms, images, 128, 128]."""
    return np.array([[image for _, image in draw_palm(7, palm, 2)] for palm in range(12)])


@pytest.fixture(scope="session")
def tiny():
    """Loads a preset with the settings of a run that takes seconds."""
    return lambda preset="bdhn", **changes: load_config(preset, TINY | changes)


@pytest.fixture(scope="session")
def tiny_flags():
    return [f"--config.{key}={value}" for key, value in TINY.items()]


@pytest.fixture(scope="session")
def finished_run(tiny, tmp_path_factory, isolated_cache):
    from palmjax.experiments.run import run_experiment

    workdir = tmp_path_factory.mktemp("run")
    run_experiment(tiny(), workdir)
    return workdir


@pytest.fixture(scope="session")
def python():
    """Runs a new interpreter in the checkout, with `devices` CPU devices."""

    def run_python(*arguments, devices=1, **environment):
        environment |= {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
        command = [sys.executable, *map(str, arguments)]
        process = subprocess.run(
            command, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True
        )
        assert process.returncode == 0, process.stdout + process.stderr
        return process.stdout

    return run_python


@pytest.fixture(scope="session")
def random_weights():
    """Tensors for any network, with norm scales and PReLU slopes of both signs, and some zero."""
    from palmjax.inference.layer_specs import infer_kernel_shapes
    from palmjax.inference.registry import create_network
    from palmjax.inference.weights import infer_tensor_shapes

    def make_tensors(model):
        rng, tensors = np.random.default_rng(1), {}
        specs = create_network(model)
        kernel_shapes, shapes = infer_kernel_shapes(specs, model), infer_tensor_shapes(specs, model)
        fan_ins = {spec.name: np.prod(shape[:-1]) for spec, shape in kernel_shapes.items()}
        for name, shape in shapes.items():
            fan_in = fan_ins[name.split("/")[0]]
            if name.endswith("signs"):
                tensors[name] = rng.integers(0, 256, shape, np.uint8)
                continue
            values = rng.standard_normal(shape, np.float32)
            if name.endswith("kernel"):
                values *= np.float32(np.sqrt(2 / fan_in))
            elif name.endswith("var"):
                values = np.full(
                    shape, fan_in if f"{name.split('/')[0]}/signs" in shapes else 1, np.float32
                )
            elif name.endswith(("scale", "slope")):
                values += 1
                values[3] = 0
            else:
                values *= np.float32(0.3)
            tensors[name] = values
        return tensors

    return make_tensors
