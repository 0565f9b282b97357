"""Times palmjax and its peers. Each benchmark runs in its own process, to show its peak memory."""

import argparse
import importlib
import resource
import subprocess
import sys

from palmjax.training.memory import keep_freed_memory

BENCHMARKS = ("search", "limits", "inference", "devices", "training", "pairs", "gallery", "scaling")


def run_benchmark(name: str) -> None:
    print(f"\n# {name}", flush=True)
    keep_freed_memory()  # As the command line does. It applies to the peers too.
    importlib.import_module(f"benchmarks.{name}").main()
    peak_memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    print(f"peak memory, peers included: {peak_memory} MiB")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("name", nargs="?", choices=BENCHMARKS, help="default: all of them")
    if name := parser.parse_args().name:
        run_benchmark(name)
        return
    for name in BENCHMARKS:
        subprocess.run([sys.executable, "-m", "benchmarks", name], check=True)


if __name__ == "__main__":
    main()
