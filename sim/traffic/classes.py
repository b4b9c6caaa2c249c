"""A traffic class, and the layers of its prompts."""

import zlib
from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
import numpy as np
from propcache.api import cached_property

from sim import limits
from sim.arrays import Floats, Ints, make_constant, mark_run_starts
from sim.errors import InputError
from sim.stats import compute_zipf_shares
from sim.traffic.arrivals import ARRIVALS, Arrivals, Bursts, Process
from sim.traffic.columns import make_read_only
from sim.traffic.compaction import (
    DEFAULT_IDLE_US,
    DEFAULT_REPLACEMENT_TOKENS,
    DEFAULT_SUMMARY_TOKENS,
    Compaction,
)
from sim.traffic.distributions import (
    ByVariant,
    Distribution,
    ValueOrDistribution,
    as_distribution,
    make_distribution_codec,
)
from sim.traffic.spec import (
    BOOLEAN,
    DURATION,
    POSITIVE_DURATION,
    SHARE,
    STRING,
    Codec,
    Spec,
    format_value,
    make_choice_codec,
    make_count_codec,
    make_integer_codec,
    make_list_codec,
    make_number_codec,
    make_spec_codec,
    to_microseconds,
)
from sim.uncertainty import OUTER_BOUNDS
from sim.units import MAX_DURATION, SECOND

EVERY_REQUEST, NEVER = "request", "never"


def _read_name(value: Any) -> str:
    name: str = STRING.read(value).strip()
    if not name.isprintable() or any(char in name for char in "=;,") or len(name) > 100:
        raise InputError(
            f"{format_value(value)} is not a valid name. "
            "Use up to 100 printable characters, without = ; or ,"
        )
    return name


def _make_interval_codec(keyword: str) -> Codec:
    """Return the codec of a positive duration, or of `keyword`."""

    def read(value: Any) -> Any:
        return keyword if str(value).strip().lower() == keyword else POSITIVE_DURATION.read(value)

    return Codec(read, lambda value: value if value == keyword else POSITIVE_DURATION.write(value))


def _read_ttl(value: Any) -> str:
    """Return the normalized TTL. Any word is accepted, since the provider is not known yet."""
    ttl = str(STRING.read(value)).strip().lower()
    if ttl.replace("_", "").isalpha():
        return ttl
    duration, separator, multiple = ttl.partition("@")
    if separator:
        make_number_codec(0, 1000).read(multiple)
    return f"{POSITIVE_DURATION.write(POSITIVE_DURATION.read(duration))}{separator}{multiple}"


Name = Annotated[str, Codec(_read_name)]
_TTL = Codec(_read_ttl)
_VARIANT_COUNT, _ZIPF = make_integer_codec(1, limits.MAX_VARIANTS), make_number_codec(0, 20)
_TOKEN_COUNT = make_integer_codec(0, limits.MAX_TOKENS)
_TOKEN_DISTRIBUTION = make_distribution_codec(make_count_codec(0, limits.MAX_TOKENS), _TOKEN_COUNT)
_TURN_DISTRIBUTION = make_distribution_codec(make_count_codec(0, limits.MAX_TURNS))
_BLOCK_DISTRIBUTION = make_distribution_codec(
    make_count_codec(0, 10_000), make_integer_codec(1, 10_000)
)


class Alternative(Spec, frozen=True):
    """Other plausible values for a layer's keys. A key that is None has the layer's value."""

    variants: Annotated[int | None, _VARIANT_COUNT] = None
    zipf: Annotated[float | None, _ZIPF] = None
    changes_every: Annotated[float | str | None, _make_interval_codec(NEVER)] = None


class Layer(Spec, frozen=True):
    """A part of the prompt that requests share, such as the tools or a document."""

    name: Name
    tokens: Annotated[ValueOrDistribution, _TOKEN_DISTRIBUTION]
    variants: Annotated[int, _VARIANT_COUNT] = 1
    zipf: Annotated[float, _ZIPF] = 0
    changes_every: Annotated[float | str | None, _make_interval_codec(EVERY_REQUEST)] = None
    breakpoint: Annotated[bool, BOOLEAN] = True
    ttl: Annotated[str | None, _TTL] = None
    per_burst: Annotated[bool, BOOLEAN] = False
    """All the arrivals of a burst have one variant."""
    alternatives: Annotated[
        Sequence[Alternative], make_list_codec(make_spec_codec(Alternative))
    ] = ()
    """At most one for each of `OUTER_BOUNDS`, in that order."""

    def check_fields(self) -> None:
        if not self.name:
            raise InputError("`name` is empty. Give the layer a name, like system.")
        if self.ttl not in {None, "none"} and not self.breakpoint:
            raise InputError("`ttl` is set, but `breakpoint` is false. Remove one of the two.")
        if self.alternatives:
            self._check_alternatives()

    def _check_alternatives(self) -> None:
        if len(self.alternatives) > len(OUTER_BOUNDS):
            raise InputError("`alternatives` has over two tables. Keep the two extremes.")
        if self.changes_every == EVERY_REQUEST:
            raise InputError("A layer that changes in every request takes no `alternatives`.")
        min_count = len(self.size_run_starts)
        if any((other.variants or min_count) < min_count for other in self.alternatives):
            raise InputError(
                f"An alternative keeps each request's size, and these `tokens` take {min_count:,} "
                "`variants` or more. Raise its `variants`, or give one size."
            )

    def apply_alternative(self, index: int) -> "Layer":
        """Return this layer with the keys of `alternatives[index]`, or itself if there is none."""
        if index >= len(self.alternatives):
            return self
        keys = msgspec.structs.asdict(self.alternatives[index])
        changes = {
            key: None if value == NEVER else value
            for key, value in keys.items()
            if value is not None
        }
        return self.replace(**changes, alternatives=())

    @property
    def key(self) -> str:
        """The case-insensitive name."""
        return self.name.lower()

    @property
    def version_duration(self) -> float:
        """The seconds for which one version of the layer's text is in use."""
        return 0 if self.changes_every == EVERY_REQUEST else float(self.changes_every or np.inf)

    @property
    def shares(self) -> Floats:
        """The probability that an arrival uses each variant."""
        return compute_zipf_shares(self.zipf, self.variants)

    @cached_property
    def sizes(self) -> Ints:
        """The tokens in each variant: as listed, or evenly spaced quantiles for every seed."""
        if not isinstance(self.tokens, Distribution):
            return make_constant(int(self.tokens), self.variants)
        if isinstance(self.tokens, ByVariant):
            listed = np.rint(self.tokens.means).astype(np.int64)
            return make_read_only(listed.take(np.arange(self.variants), mode="clip"))
        rng = np.random.default_rng(zlib.crc32(self.key.encode()))
        step = 1 + 4096 // self.variants
        sample = np.sort(self.tokens.draw_counts(rng, step * self.variants))
        return make_read_only(rng.permutation(sample[step // 2 :: step]))

    @property
    def size_run_starts(self) -> Ints:
        """The first variant, and each whose size differs from that of the one before."""
        return np.flatnonzero(mark_run_starts(self.sizes))

    @property
    def mean_tokens(self) -> float:
        """The mean tokens in the layer, over arrivals."""
        if not isinstance(self.tokens, Distribution):
            return float(self.tokens)
        return float(self.shares @ self.sizes)


class Traffic(Spec, frozen=True, kw_only=True):
    """One class of conversations or, without `turns`, of one-shot requests."""

    name: Name = ""
    model: Annotated[str | None, STRING] = None
    arrivals: Annotated[Arrivals | Process | str, ARRIVALS]
    prefix: Annotated[Sequence[Layer], make_list_codec(make_spec_codec(Layer))] = ()
    turns: Annotated[ValueOrDistribution | None, _TURN_DISTRIBUTION] = None
    gap: Annotated[ValueOrDistribution | None, make_distribution_codec(DURATION)] = None
    first_input_tokens: Annotated[ValueOrDistribution | None, _TOKEN_DISTRIBUTION] = None
    input_tokens: Annotated[ValueOrDistribution, _TOKEN_DISTRIBUTION] = 0
    output_tokens: Annotated[ValueOrDistribution, _TOKEN_DISTRIBUTION] = 0
    output_kept: Annotated[float, make_number_codec(0, 1)] = 1
    blocks_per_turn: Annotated[ValueOrDistribution, _BLOCK_DISTRIBUTION] = 2
    compact_at: Annotated[int | str | None, _TOKEN_COUNT] = None
    compact_before_expiry: Annotated[int | str | None, _TOKEN_COUNT] = None
    compact_idle: Annotated[float | str | None, POSITIVE_DURATION] = None
    compact_to: Annotated[int | str | None, _TOKEN_COUNT] = None
    compact_summary: Annotated[int | str | None, _TOKEN_COUNT] = None
    response_cache_hit_rate: Annotated[float, SHARE] = 0
    ttl: Annotated[str | None, _TTL] = None
    breakpoint_on_tail: Annotated[bool, BOOLEAN] = False
    workspaces: Annotated[int, make_integer_codec(1, 1_000_000)] = 1
    routing: Annotated[str, make_choice_codec("sticky", "random")] = "sticky"
    stray_misses: Annotated[float, make_number_codec(0, 1)] = 0
    batch: Annotated[bool, BOOLEAN] = False

    def check_fields(self) -> None:
        if len({layer.key for layer in self.prefix}) < len(self.prefix):
            raise InputError("Two layers of `prefix` have the same name. Rename one.")
        if len(self.prefix) > limits.MAX_LAYERS:
            raise InputError(f"`prefix` has over {limits.MAX_LAYERS} layers. Merge some.")
        if any(layer.per_burst for layer in self.prefix) and not isinstance(self.arrivals, Bursts):
            raise InputError('A layer has `per_burst`, which needs arrivals of kind = "bursts".')
        self.compaction.check_thresholds()
        if self.turns is not None:
            self._check_turns(as_distribution(self.turns).average)
            return
        for key in ("gap", "first_input_tokens", "compact_at", "compact_before_expiry"):
            if getattr(self, key) is not None:
                raise InputError(f"`{key}` is for conversations. Add `turns`, or remove it.")

    def _check_turns(self, mean_turns: float) -> None:
        if mean_turns < 1:
            raise InputError("`turns` is under 1. Raise it, or remove it for one-shot requests.")
        if mean_turns > 1 and self.gap is None:
            raise InputError('`turns` needs a `gap` between turns. Add one, like gap = "45s".')
        if (mean_turns - 1) * as_distribution(self.gap or 0).average * SECOND > MAX_DURATION:
            raise InputError("A conversation would last over 100 years. Lower `turns` or `gap`.")

    @property
    def process(self) -> Arrivals:
        """`arrivals` with its type after reading, which wraps a rate string or a `Process`."""
        assert isinstance(self.arrivals, Arrivals)
        return self.arrivals

    @cached_property
    def requests_per_hour(self) -> float:
        return self.process.per_hour * as_distribution(self.turns or 1).compute_mean_count()

    @cached_property
    def compaction(self) -> Compaction:
        replacement = DEFAULT_REPLACEMENT_TOKENS if self.compact_to is None else self.compact_to
        summary = min(DEFAULT_SUMMARY_TOKENS, int(replacement))
        return Compaction(
            int(self.compact_at or 0),
            int(self.compact_before_expiry or 0),
            to_microseconds(self.compact_idle) if self.compact_idle else DEFAULT_IDLE_US,
            int(replacement),
            summary if self.compact_summary is None else int(self.compact_summary),
        )

    @property
    def makes_summary_calls(self) -> bool:
        return self.compaction.is_enabled and self.compaction.summary_tokens > 0

    @property
    def marks_end(self) -> bool:
        """Whether there is a breakpoint after the shared layers."""
        return self.turns is not None or self.breakpoint_on_tail

    @property
    def paths(self) -> list[tuple[str, ...]]:
        """The identity of each layer across classes: the keys of all layers up to it."""
        keys = tuple(layer.key for layer in self.prefix)
        return [keys[: depth + 1] for depth in range(len(keys))]
