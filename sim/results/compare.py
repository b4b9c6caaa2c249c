"""The result of `compare`."""

from typing import Any

from msgspec import field

from sim.notes import Note
from sim.results.base import Record, Result, TokenTotals, get_policy_row
from sim.units import MONTH, SECOND


class Forecast(Record, frozen=True, kw_only=True):
    """One month's bill, if traffic goes on as it is."""

    p5_usd: float
    p50_usd: float
    p95_usd: float
    chance_over_budget: float | None


class Cause(Record, frozen=True, kw_only=True):
    """Why some cacheable tokens of real requests were not read, in one period."""

    cause: str
    """`first use`, `new content`, `expiry`, `changed prefix`, `lookback`, `concurrent start`,
    `routing`, `longer TTL`, `model switch`, `compaction` or `stray miss`. Tokens that are
    `under the minimum` or have `no breakpoint` are billed as plain input."""
    layer: str | None
    """For a changed prefix, the part that changed."""
    requests: float
    tokens: float
    cost_usd: float
    """Above what reading these tokens would have cost."""


class Marker(Record, frozen=True, kw_only=True):
    """One thing for the client to send."""

    place: str
    send: str


class Breakpoint(Record, frozen=True, kw_only=True):
    location: str
    """`layer`, `shared prefix`, `previous turn` or `newest message`."""
    ttl: str
    layers: list[str] = field(default_factory=list)
    """The names of the layers that it follows, the most frequent first."""
    block_number: int | None = None
    """In a block log, where that is the same in all requests. It counts from 1."""


class ClassSetup(Record, frozen=True, kw_only=True):
    name: str
    policy: str
    """With its pings tuned."""
    breakpoints: list[Breakpoint]


class ClientSetup(Record, frozen=True, kw_only=True):
    """How a client runs a policy: the data behind a list of `Marker`."""

    provider: str
    sold_ttls: list[str]
    """The first is the provider's default."""
    automatic_ttls: list[str]
    """Those that take no breakpoint."""
    stored_ttls: list[str]
    """Those that are an explicit cache object."""
    classes: list[ClassSetup]
    route: str | None = None
    """The route that the markers are written for. None is the provider's own API."""
    can_run: bool = True
    """False where the route cannot run the policy, which then has no markers."""
    notes: list[Note] = field(default_factory=list)
    """What the requested or detected route cannot do."""


class Saving(Record, frozen=True, kw_only=True):
    """What one policy saves over another in one period, on the same requests."""

    over: str
    usd: float
    interval_usd: tuple[float, float] | None
    """95%."""
    negligible: bool
    tie: bool
    """The difference is too small to matter."""
    uncertain: bool = False
    """The difference matters, and the evidence allows it to go the other way."""


class MissingColumn(Record, frozen=True, kw_only=True):
    """The column that would most narrow a log's answer. Amounts are for one period."""

    name: str
    range_usd: float
    """The part of the best policy's range that it would remove."""
    saving_usd: float
    """What the policy chosen with it could save over `best`, at the bounds of that range."""


class WorkloadBill(Record, frozen=True, kw_only=True):
    """The answer of `compare` for one of several scenarios alone."""

    name: str
    best: str
    monthly_usd: float | None


class Advice(Record, frozen=True, kw_only=True):
    """A change of layout. Its saving comes on top of the advice listed before it."""

    kind: str
    """`order`, `breakpoints`, `minimum`, `lookback`, `routing` or `prewarm`."""
    change: str = ""
    edits: list[Note] = field(default_factory=list)
    """The same as `change`, as data."""
    policy: str
    """The best plain policy after the change."""
    policy_before: str
    saving_usd: float
    monthly_saving_usd: float | None
    input_cost_usd: float
    """Of one period, after the change."""
    markers: list[Marker] = field(default_factory=list)
    setup: ClientSetup | None = None


class CompactionAdvice(Record, frozen=True, kw_only=True):
    """What compacting above `threshold_tokens` would save. Answer quality is not modelled."""

    threshold_tokens: int
    policy: str
    """On both sides: the one in use if that is known, or else the best."""
    saving_usd: float
    monthly_saving_usd: float | None


class Latency(Record, frozen=True, kw_only=True):
    """Percentiles of the time to first token over real requests, in seconds."""

    p50: float
    p95: float


class PolicyCost(Record, frozen=True, kw_only=True):
    """One period under one policy. Tokens and dollars include pings."""

    policy: str
    resolved: str | None
    """The policy with its pings tuned."""
    runnable: bool
    hypothetical: bool
    single_ttl: bool = False
    """It is `none`, or one TTL on every breakpoint."""
    cost_usd: float
    input_cost_usd: float
    monthly_usd: float | None
    hit_rate: float
    tokens: TokenTotals
    pings: float
    cost_by_class_usd: dict[str, float]
    """`uncached`, `read`, `write`, `pings` and `output`."""
    cost_interval_usd: tuple[float, float] | None
    """The 5th to 95th percentile of one period's cost."""
    cost_range_usd: tuple[float, float] | None
    """From what is unidentifiable from a log, or from a TTL that is not guaranteed."""
    forecast: Forecast | None
    wide_range: bool = False
    """`cost_range_usd` is too wide for one figure to stand for it."""
    causes: list[Cause] = field(default_factory=list)
    """The most expensive first. Empty for `none`, `hindsight` and closed forms."""
    causes_estimated: bool = False
    """They come from a sample of the requests."""
    ttft_seconds: Latency | None = None
    """None without a measurement for the model."""


class ClassVerdict(Record, frozen=True, kw_only=True):
    """The same question for one traffic class, or for one model."""

    kind: str
    """`class` or `model`."""
    name: str
    cost_usd: dict[str, float]
    """By policy."""
    best: str
    runner_up: str | None
    saving_usd: float | None
    saving_interval_usd: tuple[float, float] | None
    tie: bool
    needs_change: bool = False
    """The log was billed under another policy than `best`, and a setting would change that."""
    setting: str | None = None
    """What to change."""
    route: str | None = None
    """The route that `setting` is written for. None is the provider's own API."""


class WholeBill(Record, frozen=True, kw_only=True):
    """One period of all the providers in a mixed log."""

    billed_usd: float
    best_usd: float
    """With each provider's best policy, as is `chance_over_budget`."""
    complete: bool
    budget_usd: float | None
    chance_over_budget: float | None


class Threshold(Record, frozen=True, kw_only=True):
    """The point of a policy's range at which it ties with the cheapest known cost."""

    policy: str
    over: str
    tokens: str
    """Those in doubt: the billed `writes` of the shorter TTL, the billed `reads` or, where nothing
    was cached, whatever is `cached`."""
    read_share: float
    """`policy` is cheaper than `over` if it reads more than this share of those tokens."""


class TotalsBounds(Record, frozen=True, kw_only=True):
    """What a comparison adds where the source has totals and no requests."""

    billed_usd: float
    billed_ttls: list[str]
    """Empty where nothing was written, or where some writes have no stated TTL."""
    uncached_share: float
    """Of the billed input tokens."""
    thresholds: list[Threshold]
    """Empty where the bounds decide."""


class Comparison(Result, frozen=True, kw_only=True, tag="compare"):
    requests: float | None
    """None for totals that do not count them."""
    unpriced_requests: float
    """Where above 0, every cost is incomplete."""
    verdict: str = ""
    best: str | None
    """None where no policy asked for can be run, or where totals cannot decide."""
    runner_up: str | None
    saving_usd: float | None
    saving_interval_usd: tuple[float, float] | None
    """95%, on the paired difference."""
    tie: bool
    """The lead over `runner_up` is too small to matter."""
    uncertain: bool = False
    """That lead matters, and the evidence allows it to go the other way."""
    best_single_ttl: str | None = None
    """The best of `none` and the single sold TTLs, among `policies`."""
    single_ttl_saving: Saving | None = None
    """That of `best_single_ttl` over the next cheapest of those."""
    further_saving: Saving | None = None
    """That of `best` over `best_single_ttl`, where they differ."""
    passed_over: str | None = None
    """A more complex policy than `best` that was cheaper, by too little to count on."""
    current_saving: Saving | None = None
    """That of `best` over what the source sends today, where that is known."""
    missing_column: MissingColumn | None = None
    client: str | None = None
    """`claude-code` for its logs."""
    minimum_tokens: int | None = None
    """The shortest prefix that the model caches."""
    workloads: list[WorkloadBill] = field(default_factory=list)
    policies: list[PolicyCost]
    classes: list[ClassVerdict]
    budget_usd: float | None
    explained: str | None = None
    """The policy whose causes matter most: the one in use if that is known, or else the best."""
    markers: list[Marker] = field(default_factory=list)
    """How to run `best`. Empty where the source runs it already."""
    setup: ClientSetup | None = None
    advice: list[Advice] = field(default_factory=list)
    compaction: CompactionAdvice | None = None
    by_model: list["Comparison"] = field(default_factory=list)
    """With several models, the result for each. The rest of this one is the cheapest's."""
    other_providers: list["Comparison"] = field(default_factory=list)
    """In a mixed log, the result for each other cache. The rest of this one is the busiest's."""
    whole_bill: WholeBill | None = None
    bounds: TotalsBounds | None = None
    """Set for totals. A policy with a `wide_range` then has the figures of its upper bound."""

    def policy(self, name: str) -> PolicyCost:
        return get_policy_row({row.policy: row for row in self.policies}, name)

    @property
    def featured(self) -> PolicyCost:
        """The best policy or, where none can be recommended, the first."""
        return self.policy(self.best) if self.best else self.policies[0]

    @property
    def periods_per_month(self) -> float | None:
        """None for a log that is too short to extrapolate to a month."""
        if (row := self.policies[0]).monthly_usd is None:
            return None
        if row.cost_usd:
            return row.monthly_usd / row.cost_usd
        return MONTH / SECOND / self.assumptions.period_seconds

    def list_rows(self) -> list[dict[str, Any]]:
        if self.by_model:
            return [
                {"model": part.model} | row for part in self.by_model for row in part.list_rows()
            ]
        return [
            {
                "policy": row.policy,
                "best": row.policy == self.best,
                "cost_usd": row.cost_usd,
                "input_cost_usd": row.input_cost_usd,
                "monthly_usd": row.monthly_usd,
                "hit_rate": row.hit_rate,
                "uncached": row.tokens.uncached,
                "read": row.tokens.read,
                "write": row.tokens.write,
                "output": row.tokens.output,
                "pings": row.pings,
            }
            | ({"min_cost_usd": min(row.cost_range_usd or [row.cost_usd])} if self.bounds else {})
            for row in self.policies
        ]
