"""The size of a large job's page and the time that Chromium takes to draw it, against the demo's page.

python analysis/benchmarks/page_speed.py build/demo LARGE [--repeats 7]
"""

import argparse
import statistics
from pathlib import Path

from browser import chromium, load


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", metavar="DIR", type=Path, nargs=2, help="a merged run: the demo, then the large job")
    parser.add_argument("--repeats", type=int, default=7)
    args = parser.parse_args()
    pages = [folder / "report.html" for folder in args.folders]
    for page in pages:
        if not page.is_file():
            raise SystemExit(f"{page}: no such file; run hpcprof merge")
    with chromium() as browser:
        rounds = [[load(browser, page) for page in pages] for _ in range(1 + args.repeats)]  # the first warms up
    times = [statistics.median(each) / 1000 for each in zip(*rounds[1:], strict=True)]
    sizes = [page.stat().st_size / 1e6 for page in pages]
    print(f"{f'median of {args.repeats}':<18}{'demo':>8}{'large':>8}{'ratio':>8}")
    for label, (small, large) in (("seconds to draw", times), ("MB", sizes)):
        print(f"{label:<18}{small:>8.2f}{large:>8.2f}{large / small:>8.2f}")


if __name__ == "__main__":
    main()
