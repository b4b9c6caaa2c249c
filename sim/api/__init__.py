"""The library's functions. Each checks its arguments, runs a study, and adds the sentences.

A study is imported when it is first called, to keep start-up short.
"""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from sim.api.arguments import accept_keywords
from sim.api.outputs import check_destination
from sim.config import (
    AuditConfig,
    CapacityConfig,
    CompareConfig,
    DiffConfig,
    ExploreConfig,
    ExtractConfig,
    FitConfig,
    ForecastConfig,
    ReportConfig,
    SweepConfig,
    TimelineConfig,
    VerifyConfig,
)
from sim.errors import InputError
from sim.files import replace_atomically, write_csv
from sim.views.display import add_text

if TYPE_CHECKING:
    from sim.results.audit import Audit
    from sim.results.capacity import Capacity
    from sim.results.compare import Comparison
    from sim.results.diff import Diff
    from sim.results.extract import Extraction
    from sim.results.fit import Fit
    from sim.results.forecast import GrowthForecast
    from sim.results.report import Report
    from sim.results.sweep import Sweep
    from sim.results.timeline import Timeline
    from sim.results.verify import Verification


@accept_keywords(CompareConfig)
def compare(config: CompareConfig) -> "Comparison":
    """Price each policy on the source's traffic, and recommend one.

    `source` is a bundled scenario's name, a scenario file, log files and directories, a `Scenario`
    or a data frame. `policies` may be a list that holds your own. By default it is `none`, each
    sold TTL, the best that a search finds, and `hindsight`.
    """
    from sim.studies.compare.study import run_compare

    check_destination(config.requests, config)
    return add_text(run_compare(config))


@accept_keywords(SweepConfig)
def sweep(config: SweepConfig) -> "Sweep":
    """Price each policy over a range of rates or other values, and find where the best changes."""
    from sim.studies.sweep.study import run_sweep

    check_destination(config.csv, config)
    result = add_text(run_sweep(config))
    if config.csv is not None:
        with replace_atomically(config.csv) as temporary:
            write_csv(result.to_frame(), temporary)
    return result


@accept_keywords(DiffConfig)
def diff(config: DiffConfig) -> "Diff":
    """Price a baseline and a candidate on common random numbers, and give the monthly difference.

    Give the two sources, or one whose candidate has `overrides`. The baseline may be a result of
    `compare` or `diff`, or the path of a saved one.
    """
    from sim.studies.diff.study import run_diff

    return add_text(run_diff(config))


@accept_keywords(ForecastConfig)
def forecast(config: ForecastConfig) -> "GrowthForecast":
    """Give the bill, the best policy and the tier in each month, as the traffic grows.

    Each scenario and each directory is a workload, and log files named together are one.
    """
    from sim.studies.forecast.study import run_forecast

    return add_text(run_forecast(config))


@accept_keywords(VerifyConfig)
def verify(config: VerifyConfig) -> "Verification":
    """Check that a change of policy at `changed_at` took effect, and measure what it saved.

    `source` is a log with the provider's usage counts, from before and after the change.
    """
    from sim.studies.verify.study import run_verify

    return add_text(run_verify(config))


@accept_keywords(AuditConfig)
def audit(config: AuditConfig) -> "Audit":
    """Report what a log was billed, why it missed, and how predictable its reads are.

    `source` is files and directories, or a data frame, with the provider's usage counts.
    """
    from sim.studies.audit.study import run_audit

    return add_text(run_audit(config))


@accept_keywords(ExtractConfig)
def extract(config: ExtractConfig) -> "Extraction":
    """Write the log's requests, without text, to the Parquet file `output`, which any study reads.

    With `append`, the requests that the file lacks are added to it, atomically.
    """
    from sim.studies.extract import run_extract

    return add_text(run_extract(config))


@accept_keywords(FitConfig)
def fit(config: FitConfig) -> "Fit":
    """Fit a scenario that behaves like the log, and measure how closely it does."""
    from sim.studies.fit.study import run_fit

    check_destination(config.output, config, suffixes=[".toml"])
    result = add_text(run_fit(config))
    if config.output is not None:
        result.write(config.output)
    return result


@accept_keywords(CapacityConfig)
def capacity(config: CapacityConfig) -> "Capacity":
    """Find each policy's peak requests and tokens a minute, and what rate limits would do to it.

    `rpm`, `itpm` and `otpm` override the `tier`'s, and apply to each pool of models.
    """
    from sim.studies.capacity.study import run_capacity

    return add_text(run_capacity(config))


@accept_keywords(TimelineConfig)
def timeline(config: TimelineConfig) -> "Timeline":
    """Follow the writes, reads, pings and expiries of the busiest cache entries.

    The `window` is 3h, or longer on sparse traffic. It opens at `start` into the period, or just
    before the first request.
    """
    from sim.studies.timeline import run_timeline

    return add_text(run_timeline(config))


@accept_keywords(ExploreConfig)
def explore(config: ExploreConfig) -> None:
    """Serve a live page on the sources, or on none, at 127.0.0.1. It returns when interrupted.

    Each scenario and each directory is a workload, and log files named together are one.
    """
    if not find_spec("shiny"):
        raise InputError(
            'The explorer needs Shiny. In ttlsim\'s directory, run: pip install ".[explore]"'
        )
    from sim.explorer.server import serve_explorer

    serve_explorer(config)


@accept_keywords(ReportConfig)
def report(config: ReportConfig) -> "Report":
    """Report the policy, the bill and the rate-limit tier of one or several workloads.

    Each scenario and each directory is a workload, and log files named together are one.
    """
    from sim.studies.report.study import run_report
    from sim.views.text.command_line import add_command

    check_destination(config.output, config, suffixes=[".html", ".htm"])
    result = add_command(add_text(run_report(config)), config)
    if config.output is not None:
        result.write(config.output)
    return result
