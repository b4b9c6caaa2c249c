"""A report as one self-contained HTML file, whose security policy forbids network access."""

from importlib.metadata import distributions

from sim.results.report import Report
from sim.views.blocks import Text
from sim.views.html import hash_script, load_templates, read_asset
from sim.views.pages.report_summary import build_option_notice
from sim.views.report.summary import build_summary_section
from sim.views.report.workload import build_workload_section


def render_page(result: Report) -> str:
    workloads = result.workloads if len(result.workloads) > 1 else []
    script = read_asset("tooltip.js") + read_asset("slider.js", __package__)
    template = load_templates(__package__).get_template("report.html")
    return template.render(
        notices=build_option_notice(result),
        opening=build_summary_section(result),
        sections=list(map(build_workload_section, workloads)),
        footer=_build_footer(result),
        style=read_asset("base.css") + read_asset("report.css", __package__),
        script=script,
        script_hash=hash_script(script),
    )


def _build_footer(result: Report) -> list[Text]:
    versions = [found.version for found in distributions(name="ttlsim")]  # none in a bare checkout
    origin = f"Made by {' '.join(['ttlsim', *versions[:1]])} with seed {result.seed}."
    if result.command is None:
        return [Text(f"{origin} No one command repeats it.")]
    note = f"{origin} Files from outside the working directory, if any, are given by name only."
    return [Text(result.command, "code"), Text(note, "note")]
