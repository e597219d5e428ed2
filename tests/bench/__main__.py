"""Times restride beside memcpy, a plain socket and its peers. Compare figures within one run."""

import argparse
import json
import statistics
from pathlib import Path

from tests.bench import (
    augmentations,
    batch_scaling,
    bucket_jobs,
    chart,
    job_timing,
    jobs,
    kernels,
    libraries,
    loader_jobs,
    native,
    receiving,
    recipe_jobs,
    reductions,
    resize,
    round_trips,
    scaling,
    slow_storage,
    stored_jobs,
    stored_scaling,
    sweep,
    timing,
    volume_jobs,
)
from tests.bench.cases import CASES, ROUND_TRIPS

PEERS = ["numpy", "torch", "onnxruntime"]
JOB_MODULES = {
    name: module
    for module in (jobs, stored_jobs, volume_jobs, loader_jobs, recipe_jobs)
    for name in module.JOBS
}


def show(name, seconds):
    """A kernel as a share of memcpy's speed; anything else in milliseconds."""
    if "memcpy" in seconds:
        cells = [f"{who} {seconds['memcpy'] / time:.2f}" for who, time in seconds.items()][:-1]
        cells.append(f"(memcpy {seconds['memcpy'] * 1e3:.2f} ms)")
    else:
        cells = [f"{who} {time * 1e3:.3f} ms" for who, time in seconds.items()]
    print(f"{name:16}", "  ".join(cells), flush=True)


def show_means(results):
    timed = [result["seconds"] for result in results if result["case"] in CASES]
    for count in (9, 14) if len(timed) == len(CASES) else ():
        ours = statistics.geometric_mean(s["memcpy"] / s["restride"] for s in timed[:count])
        best = statistics.geometric_mean(
            s["memcpy"] / min(s[peer] for peer in PEERS) for s in timed[:count]
        )
        copy = statistics.geometric_mean(s["memcpy"] / s["fastest_copy"] for s in timed[:count])
        print(
            f"geometric mean of the first {count}: restride {ours:.2f}, best peers {best:.2f}, "
            f"fastest copy {copy:.2f}"
        )


def main():
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    names = [*CASES, *resize.RESIZES, *augmentations.CASES, *ROUND_TRIPS, *receiving.CASES]
    names += [*reductions.CASES, *JOB_MODULES, slow_storage.CASE, *bucket_jobs.CASES]
    parser.add_argument("cases", nargs="*", help=f"by default all of: {', '.join(names)}")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the median seconds here")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw the kernels here, as SVG")
    parser.add_argument("--threads", type=int, default=1, help="for the kernels of all contenders")
    parser.add_argument("--seconds", type=float, default=4, help="the least time for each case")
    parser.add_argument("--sweep", type=int, metavar="N", help="try N random loops against NumPy")
    parser.add_argument(
        "--scaling", action="store_true", help="try two threads, larger sizes and more parts"
    )
    parser.add_argument(
        "--libraries", action="store_true", help="try the Go, Node and Java libraries against C++"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(names):
        parser.error(f"no such case: {', '.join(sorted(unknown))}")

    if arguments.libraries:
        return libraries.report()
    native.tune_allocator()
    if arguments.sweep:
        return sweep.report(arguments.sweep)
    if arguments.scaling:
        scaling.report(arguments.seconds)
        batch_scaling.report(arguments.seconds)
        return stored_scaling.report(arguments.seconds)
    results = []
    for name in arguments.cases or names:
        if name in CASES:
            figures = {
                "seconds": kernels.measure(CASES[name], arguments.threads, arguments.seconds)
            }
        elif name in resize.RESIZES:
            figures = {"seconds": resize.measure(name, arguments.threads, arguments.seconds)}
        elif name in augmentations.CASES:
            figures = {"seconds": augmentations.measure(name, arguments.threads, arguments.seconds)}
        elif name in reductions.CASES:
            figures = {"seconds": reductions.measure(name, arguments.threads, arguments.seconds)}
        elif name in JOB_MODULES:
            figures = timing.apart(
                job_timing.measure,
                JOB_MODULES[name].__name__,
                name,
                arguments.threads,
                arguments.seconds,
            )
        elif name == slow_storage.CASE:
            figures = timing.apart(slow_storage.measure, arguments.seconds)
        elif name in bucket_jobs.CASES:
            figures = timing.apart(bucket_jobs.measure, name, arguments.seconds)
        elif name in receiving.CASES:
            figures = timing.apart(receiving.measure, name, arguments.seconds)
        else:
            figures = timing.apart(round_trips.measure, name, arguments.seconds)
        show(name, figures["seconds"])
        if "cpu_seconds" in figures:
            show("  CPU", figures["cpu_seconds"])
        if "requests" in figures:
            print(f"{'  requests':16}", *(f"{who} {n} " for who, n in figures["requests"].items()))
        results.append({"case": name, **figures})
    show_means(results)
    augmentations.show_mean(results)
    reductions.show_mean(results)
    if arguments.json:
        arguments.json.write_text(json.dumps(results, indent=1) + "\n")
    if arguments.chart:
        arguments.chart.write_text(chart.draw(results))


main()
