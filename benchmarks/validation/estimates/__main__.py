"""Print the validation section on estimates, and then each failing check."""

import argparse

from benchmarks.validation.estimates.section import (
    MEASURE_NAMES,
    WORKLOAD_NAMES,
    measure_estimates,
    render_section,
)


def main() -> None:
    parser = argparse.ArgumentParser("python -m " + __package__, description=__doc__)
    for flag, names in (("--workload", WORKLOAD_NAMES), ("--measure", MEASURE_NAMES)):
        help_text = f"Repeatable. By default, all of: {', '.join(names)}."
        parser.add_argument(flag, action="append", choices=names, metavar="NAME", help=help_text)
    parser.add_argument("--seeds", type=int, default=5, metavar="N", help="Seeds of each log.")
    options = parser.parse_args()
    values = measure_estimates(
        options.seeds, options.workload or WORKLOAD_NAMES, options.measure or MEASURE_NAMES
    )
    if not values["scores"]:
        parser.error("No check applies to these values of --workload, --measure and --seeds.")
    print(render_section(values))
    for score in values["scores"]:
        for failure in score.list_failures():
            print(failure)


if __name__ == "__main__":
    main()
