"""Memory, speed and traffic of one epoch on a simulated graph. Run it alone, or under torchrun.

python scripts/scale.py EVENTS NODES [--dim 96]
"""

import argparse
import resource
import time

from graphs import power_law

import dhgeep


def peak() -> str:
    return f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GiB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("events", type=lambda text: int(float(text)))
    parser.add_argument("nodes", type=lambda text: int(float(text)))
    parser.add_argument("--dim", type=int, default=96)
    args = parser.parse_args()
    with dhgeep.launched() as group:
        began, stamps = time.perf_counter(), []
        graph = power_law(args.events, args.nodes)
        print(f"rank {group.rank}: graph after {time.perf_counter() - began:.0f} s, {peak()}", flush=True)
        model = dhgeep.DHGEEP(dim=args.dim, epochs=1, validation=0, batch_size=16_384, device=group.device)
        model.fit(graph, group=group, progress=lambda _: stamps.append((time.perf_counter(), group.bytes_sent)))
        seconds, sent = (last - first for first, last in zip(stamps[0], stamps[-1], strict=True))
        print(
            f"rank {group.rank}: first step after {stamps[0][0] - began:.0f} s; "
            f"{len(stamps)} steps in {seconds:.0f} s, "
            f"{16_384 * (len(stamps) - 1) / seconds:,.0f} examples/s, {args.events / seconds:,.0f} events/s; "
            f"{sent / (len(stamps) - 1) / 2**20:.1f} MiB sent a step; {peak()}"
        )


if __name__ == "__main__":
    main()
