"""The sections below the headline, made of the report's blocks and charts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from sim.analysis.loading import DEFAULT_MODEL_NOTE
from sim.errors import InputError
from sim.explorer.controls import LABELS
from sim.explorer.headline import format_change, label_ttl
from sim.explorer.state import Plan, State
from sim.policy import HINDSIGHT
from sim.results.forecast import GrowthForecast
from sim.results.sweep import Sweep
from sim.studies.explore.stages import Answer, Stage
from sim.studies.explore.totals import Totals, compute_change, is_searched, sum_answers
from sim.views import display
from sim.views.blocks import Table, Text
from sim.views.pages.common import build_table, list_warnings
from sim.views.pages.compare import format_subject
from sim.views.text.flags import replace_keywords_with_flags
from sim.views.text.notes import format_note
from sim.views.text.policies import summarize_policy
from sim.views.text.report_amounts import UNKNOWN, format_stated_bill
from sim.views.web import sections
from sim.views.web.sections import Part, WebChart

NAMES = ("verdict", "variants", "break_even", "forecast", "costs", "changes", "commands")
VERDICT, VARIANTS, BREAK_EVEN, FORECAST, COSTS, CHANGES, COMMANDS = NAMES


@dataclass(frozen=True)
class Panel:
    parts: Sequence[Part] = ()
    is_provisional: bool = False


def format_error(error: InputError) -> str:
    return replace_keywords_with_flags(str(error))


def build_error(error: InputError) -> Panel:
    return Panel([Text(format_error(error))])


def build_verdict(answers: Sequence[Answer], selected: Answer) -> Panel:
    """Return `compare`'s verdict on `selected`, after a row for each of several `answers`."""
    comparison, parts = display.add_text(selected.comparison), list[Part]()
    if len(answers) > 1:
        rows = [(_name_workload(answer), [answer]) for answer in answers]
        table = _build_bill_table("workload", [*rows, ("total", answers)], {}, len(answers))
        parts += [table, Text(comparison.source, "heading")]
    # The model's control says so, without naming a flag.
    omitted = [
        format_note(n) for n in comparison.assumptions.note_codes if n.code == DEFAULT_MODEL_NOTE
    ]
    warnings = [note for note in list_warnings(comparison) if note not in omitted]
    parts += [
        Text(comparison.verdict),
        *(Text(n, "note") for n in [format_subject(comparison), *warnings]),
    ]
    return Panel(parts, any(answer.stage < Stage.SEARCHED for answer in answers))


def build_variants(
    state: State,
    current: Sequence[Answer],
    others: Sequence[Sequence[Answer] | None],
    source_names: Mapping[str, str],
) -> Panel:
    """Return a row for each plan. `others` has the baseline's answers, then each variant's."""
    if not (state.variants or state.pinned):
        return Panel()
    names = ["Baseline", *(name for name, _ in state.variants), "On screen"]
    plans = [state.baseline, *(plan for _, plan in state.variants), state.plan]
    rows, baseline = list(zip(names, [*others, current], strict=True)), others[0]
    has_one_source = len({entry.source_id for plan in plans for entry in plan.entries}) == 1
    changes = [compute_change(baseline, a) if baseline and a else None for _, a in rows[1:]]
    columns = {
        "settings": [_describe_plan(plan, source_names, has_one_source) for plan in plans],
        "change": ["", *map(format_change, changes)],
    }
    parts: list[Part] = [_build_bill_table("variant", rows, columns, len(rows) - 1)]
    if not all(others):
        parts.append(
            Text("A row is unknown where its source is not loaded, or a value is invalid.", "note")
        )
    return Panel(parts, any(answer.stage < Stage.SEARCHED for answer in current))


def build_break_even(sweep: Sweep, is_provisional: bool = False) -> Panel:
    parts = sections.build_break_even(display.add_text(sweep))
    if is_provisional:
        note = "From small samples. The best policy at each rate follows."
        parts = [*parts[:2], Text(note, "note")]
    return Panel(parts, is_provisional)


def build_forecast(forecast: GrowthForecast, is_provisional: bool = False) -> Panel:
    parts = sections.build_forecast(display.add_text(forecast))
    if is_provisional:
        note = Text("From small samples, under today's best policy. The tiers follow.")
        parts = [note, *(part for part in parts if isinstance(part, WebChart))]
    return Panel(parts, is_provisional)


def build_costs(answer: Answer) -> Panel:
    comparison = display.add_text(answer.comparison)
    # The chart keeps the rows that it had before the last stage added this bound.
    rows = [row for row in comparison.policies if row.policy != HINDSIGHT]
    parts: list[Part] = [sections.build_cost_chart(replace(comparison, policies=rows))]
    if answer.stage == Stage.EXPLAINED:
        parts += sections.build_miss_causes(comparison)
    return Panel(parts, answer.stage < Stage.SEARCHED)


def build_changes(answer: Answer) -> Panel:
    comparison = display.add_text(answer.comparison)
    return Panel(sections.build_changes(comparison), answer.stage < Stage.EXPLAINED)


def build_commands(commands: Sequence[str | None], exported_names: Sequence[str]) -> Panel:
    """`exported_names` are the files in `commands` that exist only once they are exported."""
    if None in commands:
        return Panel([Text("A source is a Python object, so no command repeats this.")])
    notes = [Text(f"{name} is the exported scenario file.", "note") for name in exported_names]
    if sum(str(command).startswith("ttlsim forecast") for command in commands) > 1:
        text = "No one forecast covers these workloads. Their bills add up, but not their tiers."
        notes.append(Text(text, "note"))
    return Panel([Text("\n".join(map(str, commands)), "code"), *notes])


def _build_bill_table(
    title: str,
    rows: Sequence[tuple[str, Sequence[Answer] | None]],
    extra_columns: Mapping[str, list[str]],
    highlighted_index: int,
) -> Table:
    """Return the bills of each row's answers, with the `settings` and `change` columns if given."""
    totals = [
        sum_answers(answers) if answers else Totals({}, None, None, None) for _, answers in rows
    ]
    ttls = dict.fromkeys(name for total in totals for name in total.single_ttls)
    columns = {
        title: [name for name, _ in rows],
        "settings": extra_columns.get("settings", []),
        **{
            label_ttl(ttl): [
                format_stated_bill(total.single_ttls[ttl]) if ttl in total.single_ttls else ""
                for total in totals
            ]
            for ttl in ttls
        },
        "best policy": [_name_best_policy(answers) for _, answers in rows],
        "its bill": [
            format_stated_bill(total.best) if is_searched(answers or ()) else "…"
            for total, (_, answers) in zip(totals, rows, strict=True)
        ],
        "change": extra_columns.get("change", []),
    }
    return build_table(columns, [title, "settings", "best policy"], highlighted_index)


def _name_workload(answer: Answer) -> str:
    name = answer.comparison.source
    return name if answer.comparison.periods_per_month else f"{name} (its own cost, not a month's)"


def _name_best_policy(answers: Sequence[Answer] | None) -> str:
    if not (answers and is_searched(answers)):
        return "…" if answers else UNKNOWN
    first, *others = {summarize_policy(str(answer.comparison.best)) for answer in answers}
    return "each its own" if others else first


def _describe_plan(plan: Plan, source_names: Mapping[str, str], has_one_source: bool) -> str:
    """Return the settings of `plan`, under the names of the sources that share them."""
    sources_by_text: dict[str, list[str]] = {}
    for entry in plan.entries:
        text = (
            ", ".join(f"{LABELS[name]} {value}" for name, value in entry.settings) or "as written"
        )
        sources_by_text.setdefault(text, []).append(source_names.get(entry.source_id, UNKNOWN))
    clauses = [
        text if has_one_source else f"{' + '.join(names)}: {text}"
        for text, names in sources_by_text.items()
    ]
    return "; ".join([*clauses, *([] if plan.allows_pings else ["no pings"])])
