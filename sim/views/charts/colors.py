"""The palette, and each policy's color and line style, which depend only on its policy string.

The TTL gives the hue, from Okabe and Ito's color-blind-safe set. Pings lighten it, and a mixed
policy darkens it. The dash pattern repeats that information, for print.
"""

import colorsys
import math
import re
import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.colors import to_hex, to_rgb

from sim.errors import InputError
from sim.policy import AS_SENT, BILLED, HINDSIGHT, NO_CACHING, split_clauses
from sim.units import DAY, HOUR, MINUTE, parse_duration

TEXT, MUTED, AXIS, GRID, BACKGROUND = "#1f2328", "#59636e", "#aab1b9", "#e9ecef", "#ffffff"
UNCACHED, READ, WRITE, PING, OUTPUT = "#8c959f", "#2a9d8f", "#e9b44c", "#882255", "#dde1e6"
OTHER_POLICIES = "#b9a88f"
WARNING = "#b3261e"
WORKLOADS = (
    *("#4477aa", "#ddcc77", "#44aa99", "#aa4499", "#88ccee"),
    *("#999933", "#332288", "#bbbbbb", "#117733", "#e69f00"),
)
"""One for each of the most workloads that a study takes. None is close to `WARNING`."""

_REFERENCE_COLORS = {NO_CACHING: "#7d858e", BILLED: TEXT, AS_SENT: "#4d4126", HINDSIGHT: "#c3c9d0"}
_COLORS_BY_TTL_US = {
    MINUTE: "#cc79a7",
    5 * MINUTE: "#d55e00",
    15 * MINUTE: "#999933",
    30 * MINUTE: "#009e73",
    HOUR: "#0072b2",
    4 * HOUR: "#44aa99",
    12 * HOUR: "#aa4499",
    DAY: "#332288",
}
_CATEGORICAL_COLORS = "#009e73", "#aa4499", "#999933", "#cc6677", "#117733"
_MODIFIERS = re.compile(r"\+ping[^/+;]*|\+prewarm|@[^/+;]*")
_VIOLET_HUE = 0.8
_LINE_STYLES = {
    (False, False): "solid",
    (False, True): (0, (1, 1.2)),
    (True, False): (0, (4, 1.5)),
    (True, True): (0, (4, 1.2, 1, 1.2)),
}
"""By whether a policy mixes TTLs, and whether it has a modifier such as pings."""


def policy_color(policy: str) -> str:
    """Return the color of the policy string `policy`, as `#rrggbb`."""
    ttls, has_modifier = _split_policy(policy)
    cached = [ttl for ttl in ttls if ttl != NO_CACHING] or [NO_CACHING]
    hue, lightness, saturation = colorsys.rgb_to_hls(*to_rgb(_compute_ttl_color(cached[0])))
    if len(cached) > 1:
        hue += math.copysign(0.19, (_VIOLET_HUE - hue + 0.5) % 1 - 0.5)
        lightness, saturation = lightness * 0.85, saturation * 0.6
    elif len(ttls) > 1:
        lightness *= 0.55 if ttls[0] != NO_CACHING else 0.75
    if has_modifier:
        lightness, saturation = lightness + (1 - lightness) * 0.55, saturation * 0.85
    return to_hex(colorsys.hls_to_rgb(hue % 1, lightness, saturation))


def assign_policy_colors(policies: Iterable[str]) -> dict[str, str]:
    """Return `policy_color` by policy, or a spare color where a shorter policy has the same."""
    preferred = {policy: policy_color(policy) for policy in policies}
    spares = (color for color in _CATEGORICAL_COLORS if color not in preferred.values())
    colors: dict[str, str] = {}
    for policy in sorted(preferred, key=len):
        color = preferred[policy]
        colors[policy] = next(spares, color) if color in colors.values() else color
    return {policy: colors[policy] for policy in preferred}


def get_line_style(policy: str) -> Any:
    """Return the matplotlib `linestyle` of the policy string `policy`."""
    ttls, has_modifier = _split_policy(policy)
    return _LINE_STYLES[len(ttls) > 1, has_modifier]


def blend_with_white(color: str, opacity: float) -> str:
    """Return the opaque color that `color` gives at `opacity` on white."""
    red, green, blue = (1 - opacity * (1 - channel) for channel in to_rgb(color))
    return to_hex((red, green, blue))


def choose_text_color(background: str) -> str:
    """Return a dark or a white text color, by the luma of `background`."""
    return TEXT if np.dot(to_rgb(background), (0.299, 0.587, 0.114)) > 0.55 else BACKGROUND


def _split_policy(policy: str) -> tuple[list[str], bool]:
    """Return the distinct TTLs of `policy` in order, and whether any has a modifier."""
    clauses = split_clauses(policy.lower().replace(" ", ""))
    rules = "/".join(clause.rpartition("=")[2] for clause in clauses)
    ttls = _MODIFIERS.sub("", rules)
    return list(dict.fromkeys(map(_normalize_ttl, ttls.split("/")))), ttls != rules


def _normalize_ttl(ttl: str) -> str:
    """Return a duration as microseconds, so that `60m` equals `1h`, and a tier name unchanged."""
    try:
        return str(parse_duration(ttl))
    except InputError:
        return ttl


def _compute_ttl_color(ttl: str) -> str:
    if ttl in _REFERENCE_COLORS:
        return _REFERENCE_COLORS[ttl]
    if not ttl.isdecimal():
        checksum = zlib.crc32(ttl.encode(errors="replace"))
        return _CATEGORICAL_COLORS[checksum % len(_CATEGORICAL_COLORS)]
    log_ttls = np.log(list(_COLORS_BY_TTL_US))
    channels = np.transpose([to_rgb(color) for color in _COLORS_BY_TTL_US.values()])
    red, green, blue = (np.interp(np.log1p(float(ttl)), log_ttls, channel) for channel in channels)
    return to_hex((red, green, blue))
