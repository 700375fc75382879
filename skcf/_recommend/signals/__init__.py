"""The families of signals. To add one, write a file with a list `SIGNALS`, and name it here."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np

from skcf._recommend.log import EventLog
from skcf._recommend.signal import Product, Signal
from skcf._utils.checks import require

FAMILIES = ["slim", "ease", "user_knn", "svd", "sequence", "repeat", "trend"]


def signals_of(family: str) -> list[Signal]:
    return import_module(f"{__name__}.{family}").SIGNALS


def check_families(given: Any) -> tuple[str, ...] | None:
    """The `signals` parameter as distinct names, in the usual order."""
    if given is None:
        return None
    names = [given] if isinstance(given, str) or not np.iterable(given) else list(given)
    if not names or any(not isinstance(name, str) or name not in FAMILIES for name in names):
        raise ValueError(f"signals must be None or a list of some of {FAMILIES}, got {given!r}.")
    return tuple(family for family in FAMILIES if family in names)


def require_a_family(families: Sequence[str] | None, log: EventLog) -> None:
    """Raise if the user chose families, and the log allows none of them."""
    if families is not None and not _suitable(families, log):
        raise ValueError(
            f'This data allows none of signals={list(families)}: "sequence" needs times, and '
            '"repeat" needs users who come back to their items. Add another family.'
        )


def choose_signals(families: Sequence[str], log: EventLog) -> list[Signal]:
    """The signals of these families that the log allows, or else just popularity."""
    return _suitable(families, log) or named(["popularity"])


def _suitable(families: Sequence[str], log: EventLog) -> list[Signal]:
    return in_order([s for family in families for s in signals_of(family) if s.suits(log)])


def in_order(signals: Sequence[Signal]) -> list[Signal]:
    """In the order that the compiled pass needs, and without products that lack a factor."""
    factors = {signal.name for signal in signals if not isinstance(signal.source, Product)}

    def is_complete(signal: Signal) -> bool:
        source = signal.source
        return not isinstance(source, Product) or {source.first, source.second} <= factors

    return sorted(filter(is_complete, signals), key=lambda signal: signal.kind)


def named(names: Sequence[str]) -> list[Signal]:
    """The signals with these names, which may come from a saved model."""
    by_name = {signal.name: signal for family in FAMILIES for signal in signals_of(family)}
    unknown = [name for name in names if name not in by_name]
    require(not unknown, f"signals that this version has, unlike {unknown}")
    require(len(set(names)) == len(names), "signals with distinct names")
    return [by_name[name] for name in names]
