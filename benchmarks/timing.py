"""Measuring and printing times."""

import statistics
import time
from collections.abc import Callable, Mapping

_ROUND_COUNT = 5


def measure_once(task: Callable[[], object]) -> float:
    """Returns the wall-clock seconds of one call."""
    start = time.perf_counter()
    task()
    return time.perf_counter() - start


def measure_seconds(task: Callable[[], object], budget: float = 1) -> float:
    """Returns the median time of as many warm calls as fill `budget` seconds."""
    time.sleep(0.05)  # Lets the previous task's threads stop spinning.
    task()
    times: list[float] = []
    while sum(times) < budget:
        times.append(measure_once(task))
    return statistics.median(times)


def measure_interleaved(
    tasks: Mapping[str, Callable[[], object]], budget: float = 0.05
) -> dict[str, float]:
    """Returns each task's median over several rounds, so that all see the same machine load."""
    rounds = [
        {name: measure_seconds(task, budget) for name, task in tasks.items()}
        for _ in range(_ROUND_COUNT)
    ]
    return {name: statistics.median(times[name] for times in rounds) for name in tasks}


def print_timing(label: str, seconds: float, peers: Mapping[str, float] | None = None) -> None:
    """Prints palmjax's time, and each peer's time with its ratio to palmjax's."""
    cells = [f"{name} {1000 * t:.4g} ms ({t / seconds:.1f}x)" for name, t in (peers or {}).items()]
    print(" | ".join([label, f"palmjax {1000 * seconds:.4g} ms", *cells]), flush=True)
