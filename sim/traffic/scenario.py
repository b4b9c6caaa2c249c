"""The Scenario: a statistical description of traffic, from which workloads are generated."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from sim import limits
from sim.errors import InputError
from sim.files import sanitize_name
from sim.policy import format_class_name
from sim.routes import CLAUDE_CODE
from sim.traffic import values
from sim.traffic.arrivals import Arrivals, Bursts, GammaGaps, Periodic, Poisson
from sim.traffic.classes import Layer, Traffic
from sim.traffic.distributions import Distribution, ValueOrDistribution
from sim.traffic.scenario_file import find_scenario_file, format_toml, read_table
from sim.traffic.spec import (
    POSITIVE_DURATION,
    STRING,
    Codec,
    Spec,
    annotate_key_error,
    format_value,
    make_choice_codec,
    make_list_codec,
    make_number_codec,
    make_spec_codec,
    to_microseconds,
)
from sim.units import MONTH, SECOND

FORMAT = 1
_DEFAULT_TTL = "5m"
_CLASSES = make_list_codec(make_spec_codec(Traffic))


def _read_classes(value: Any) -> tuple[Traffic, ...]:
    classes = _CLASSES.read([value] if isinstance(value, Mapping | Traffic) else value)
    if not 1 <= len(classes) <= limits.MAX_CLASSES:
        raise InputError(f"Give from 1 to {limits.MAX_CLASSES:,} [[traffic]] tables.")
    return tuple(
        traffic
        if traffic.name
        else traffic.replace(name=f"traffic-{index}" if len(classes) > 1 else "all")
        for index, traffic in enumerate(classes, 1)
    )


def _read_format(value: Any) -> int:
    if value not in (FORMAT, str(FORMAT)):
        raise InputError(
            f"This ttlsim reads format {FORMAT}, not {format_value(value)}. Upgrade it."
        )
    return FORMAT


class Scenario(Spec, frozen=True):
    traffic: Annotated[Sequence[Traffic], Codec(_read_classes, _CLASSES.write)]
    name: Annotated[str, STRING] = "scenario"
    description: Annotated[str, STRING] = ""
    model: Annotated[str | None, STRING] = None
    duration: Annotated[float | str, POSITIVE_DURATION] = MONTH / SECOND
    format: Annotated[int, Codec(_read_format)] = FORMAT
    client: Annotated[str | None, make_choice_codec(CLAUDE_CODE)] = None
    """The program that sends the requests, which limits the policies that can be recommended."""

    @classmethod
    def load(cls, name_or_path: str | Path) -> "Scenario":
        """Return the scenario in a file, or the bundled scenario with that name."""
        path = find_scenario_file(name_or_path)
        try:
            table = read_table(path)
            has_name = any(key.lower() == "name" for key in table)
            return cls.read(table if has_name else table | {"name": sanitize_name(path.stem)})
        except RecursionError:
            raise InputError(f"{path}: Its tables are nested too deeply. Flatten them.") from None
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    @classmethod
    def from_single_prefix(
        cls,
        *,
        rate: float | str,
        prefix_tokens: ValueOrDistribution,
        cv: float | None = None,
        duration: float | str = "30d",
        input_tokens: ValueOrDistribution = 0,
        output_tokens: ValueOrDistribution = 0,
    ) -> "Scenario":
        """Return a scenario of one-shot requests that share one prefix.

        Arrivals are Poisson by default, periodic if `cv` is 0, and have Gamma gaps otherwise.
        """
        arrivals: Arrivals = (
            Poisson(rate) if cv is None else Periodic(rate) if cv == 0 else GammaGaps(rate, cv)
        )
        traffic = Traffic(
            arrivals=arrivals,
            prefix=[Layer("prefix", prefix_tokens)],
            input_tokens=input_tokens,
            output_tokens=output_tokens,
        )
        return cls([traffic], name="one prefix", duration=duration)

    def check_fields(self) -> None:
        if len({traffic.name.lower() for traffic in self.traffic}) < len(self.traffic):
            raise InputError("Two [[traffic]] tables have the same name. Rename one.")
        first_uses: dict[tuple[str, ...], tuple[Traffic, Layer]] = {}
        for traffic in self.traffic:
            for path, layer in zip(traffic.paths, traffic.prefix, strict=True):
                _check_shared_layer(*first_uses.setdefault(path, (traffic, layer)), traffic, layer)

    @property
    def period(self) -> int:
        """The duration in microseconds."""
        return to_microseconds(self.duration)

    @property
    def rate_per_hour(self) -> float:
        """The total arrival rate of conversations and one-shot requests."""
        return sum(traffic.process.per_hour for traffic in self.traffic)

    @property
    def requests_per_hour(self) -> float:
        return sum(traffic.requests_per_hour for traffic in self.traffic)

    @property
    def has_bursts(self) -> bool:
        """Whether any class has `Bursts` arrivals, which are batches that the client starts."""
        return any(isinstance(traffic.arrivals, Bursts) for traffic in self.traffic)

    @property
    def alternative_count(self) -> int:
        """The most `alternatives` that any layer has."""
        layers = (layer for traffic in self.traffic for layer in traffic.prefix)
        return max((len(layer.alternatives) for layer in layers), default=0)

    @property
    def as_sent(self) -> str | None:
        """The policy string for the scenario's `ttl` keys, or None if it has none."""
        layers = [layer for traffic in self.traffic for layer in traffic.prefix]
        if not any(traffic.ttl for traffic in self.traffic) and not any(
            layer.ttl for layer in layers
        ):
            return None
        return ";".join(
            f"{format_class_name(traffic.name)}={_format_rule(traffic)}" for traffic in self.traffic
        )

    def scaled(self, factor: float) -> "Scenario":
        """Return a copy with `factor` times the arrivals, and the same turn and burst gaps."""
        with annotate_key_error("scale"):
            factor = make_number_codec().read(factor)
            scaled = [
                traffic.replace(arrivals=traffic.process.scaled(factor)) for traffic in self.traffic
            ]
        return self.replace(traffic=scaled)

    def value(self, name: str) -> float:
        """Return the value at a path like `support.gap.median`, or an alias like `think-time`.

        Durations are in seconds, and rates are per hour. A distribution gives its mean.
        """
        return values.find_parameter(self.traffic, name).value

    def with_value(self, name: str, value: float | str) -> "Scenario":
        """Return a copy with `name` set to `value`. A distribution is rescaled to that mean."""
        parameter = values.find_parameter(self.traffic, name)
        with annotate_key_error(name):
            return self.replace(traffic=parameter.with_value(parameter.unit.read(value)))

    def to_toml(self) -> str:
        """Return the text of a scenario file that loads as an equal scenario."""
        return format_toml({"format": FORMAT} | self.to_table())


def _check_shared_layer(traffic: Traffic, layer: Layer, other: Traffic, other_layer: Layer) -> None:
    # Sizes from a distribution are quantiles, which depend on the number of variants.
    size_keys = ("tokens", "variants") if isinstance(layer.tokens, Distribution) else ("tokens",)
    # An alternative's variants have their sizes through the layer's own popularity.
    popularity_keys = ("zipf",) if layer.alternatives and len(layer.size_run_starts) > 1 else ()
    for key in (*size_keys, *popularity_keys, "changes_every", "breakpoint", "alternatives"):
        if getattr(layer, key) != getattr(other_layer, key):
            raise InputError(
                f"{traffic.name} and {other.name} share the layer {layer.name}, but give it "
                f"different `{key}`. Make them equal, or rename one of the layers."
            )


def _format_rule(traffic: Traffic) -> str:
    """Return the policy rule for the `ttl` keys of `traffic` and its layers.

    Without either `ttl`, a layer inherits the next one's, since TTLs may not grow along a prompt.
    """
    next_ttl = traffic.ttl or _DEFAULT_TTL
    parts = [next_ttl if traffic.marks_end else "none"]
    for layer in reversed(traffic.prefix):
        parts.append((layer.ttl or traffic.ttl or next_ttl) if layer.breakpoint else "none")
        next_ttl = next_ttl if parts[-1] == "none" else parts[-1]
    return parts[0] if len(set(parts)) == 1 else "/".join(reversed(parts))
