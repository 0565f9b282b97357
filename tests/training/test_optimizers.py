import jax
import numpy as np
import pytest

from palmjax.config import TrainConfig, override
from palmjax.training.optimizers import make_optimizer, make_schedule


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, {0: 0.1, 5: 1, 100: 0}),
        ({"warmup_steps": 0}, {0: 1, 50: 0.5}),
        ({"schedule": "linear", "warmup_steps": 20}, {10: 0.55, 20: 1, 60: 0.5}),
        ({"schedule": "constant", "warmup_steps": 20}, {0: 0.1, 99: 1}),
        ({"schedule": "exponential_decay", "schedule_options.decay_rate": 0.25}, {0: 1, 50: 0.5}),
        (
            {
                "schedule": "piecewise_constant_schedule",
                "schedule_options.boundaries_and_scales": "[(30, 0.1)]",
            },
            {29: 1, 31: 0.1},
        ),
    ],
)
def test_schedules(changes, expected):
    schedule = make_schedule(override(TrainConfig(learning_rate=1.0), changes), 100)
    assert {step: float(schedule(step)) for step in expected} == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"optimizer": "sgd"}, [-0.3, -0.4]),
        ({"optimizer": "sgd", "grad_clip_norm": 1}, [-0.06, -0.08]),
        ({"optimizer": "sgd", "weight_decay": 0.5}, [-0.4, -0.5]),
        (
            {"optimizer": "sgd", "optimizer_options": {"momentum": 0.5, "nesterov": True}},
            [-0.45, -0.6],
        ),
        ({"optimizer": "adam", "weight_decay": 0.5}, [-0.1, -0.1]),
        ({"optimizer": "adamw", "weight_decay": 0.5}, [-0.2, -0.2]),
    ],
)
def test_first_update(changes, expected):
    optimizer, params = make_optimizer(override(TrainConfig(), changes), 0.1), np.full(2, 2.0)
    updates, _ = jax.jit(lambda g: optimizer.update(g, optimizer.init(params), params))(
        np.array([3.0, 4.0])
    )
    np.testing.assert_allclose(updates, expected, rtol=1e-4)
