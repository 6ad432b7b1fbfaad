"""Times an LSTM at sizes that are not in the suite, to show any cliff between neighbours.

Run it with `make bench-sizes`.
"""

import argparse

import contest
from report import OURS, Row, mean_speedups
from shapes import OTHER_SIZES, read_shapes
from tables import sizes_table


def cell_of(row: Row) -> str:
    return f"{row.shape.flops / row.of(OURS)[0].seconds / 1e9:.0f}, {row.speedup:.2f}x"


def main() -> None:
    options = contest.parse_options(argparse.ArgumentParser(description=__doc__), rounds=2)
    rows = contest.enter(read_shapes(options.anyrnn, OTHER_SIZES), options)
    contest.run_rounds(rows, options.rounds)

    print("\nGFLOP/s, and speed against the best peer\n")
    print(sizes_table("Hidden size", map(cell_of, rows)))
    print("\nGeometric mean: {}, and {} by the median rounds".format(*mean_speedups(rows)))


if __name__ == "__main__":
    main()
