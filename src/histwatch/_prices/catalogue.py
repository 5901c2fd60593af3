"""The list prices in the installed genai-prices, as plain rates. Nothing is downloaded.

That package takes 0.3 s to import and 0.2 ms to price a call. So it is imported only when a price is needed,
and asked once for each model, host and tier.
"""

import importlib.util
import threading
import time
from datetime import datetime, timezone
from functools import cache
from typing import Any

from msgspec import Struct

from histwatch._guard import Guard, ours
from histwatch._prices.hosts import lists_to_try
from histwatch._process import process
from histwatch._record import CallRecord
from histwatch._values import keep

_BAND_NS = 15 * 60 * 10**9  # prices change at midnight, or at a whole quarter of an hour
_MAX_BANDS = 10_000  # for each model; about 100 days
_MAX_LISTINGS = 1_024
_TIER_FIELDS = ("service_tier", "speed", "processing")  # each provider has its own name for the tier


class Rates(Struct, frozen=True, gc=False):
    """US dollars for a call, and for one token of each kind."""

    input: float
    cached: float
    written: float
    output: float
    call: float = 0.0


class Tariff(Struct, frozen=True, gc=False):
    """The rates for inputs of more than `above` tokens: those of text, and those of what is billed apart."""

    above: int
    lacks_tier: bool  # these are the standard prices, because the call's tier has none listed
    text: Rates
    input_audio: float
    cached_audio: float
    hour_written: float
    output_audio: float
    output_image: float
    reasoning: float
    search: float


class Listing:
    """One model's prices at one host and in one tier."""

    def __init__(self, name: str, found: Any, tier: str | None) -> None:
        """`found` is genai-prices' calculation of any call to the model."""
        model = found.model
        self._model = model
        self._is_free = name.endswith(":free")
        self._tier = tier
        self._context = None
        # A host that borrows the maker's prices does not borrow its tiers.
        if tier and any(own is model for own in found.provider.models):
            self._context = dict.fromkeys(_TIER_FIELDS, tier)
        variants = (model.price_variants or ()) if tier else ()
        self._changes = isinstance(model.prices, list) or any(variant.constraint for variant in variants)
        self._by_band: dict[int, list[Tariff]] = {}
        self._by_price: dict[tuple[str, bool], list[Tariff]] = {}

    def tariff(self, input_tokens: int, started_ns: int) -> Tariff | None:
        """A call whose time is not known has today's price."""
        band = (started_ns or time.time_ns()) // _BAND_NS if self._changes else 0
        tariffs = self._by_band.get(band)
        if tariffs is None:
            tariffs = self._tariffs_in(band)
            keep(self._by_band, band, tariffs, _MAX_BANDS)
        for tariff in tariffs:
            if input_tokens > tariff.above:
                return tariff
        return None

    def _tariffs_in(self, band: int) -> list[Tariff]:
        moment = datetime.fromtimestamp(band * _BAND_NS // 10**9, timezone.utc)
        prices = self._model.get_prices(moment, self._context)
        lacks_tier = bool(self._tier) and prices == self._model.get_prices(moment)
        key = (repr(prices), lacks_tier)
        if key not in self._by_price:
            self._by_price[key] = _tariffs(vars(prices), self._is_free, lacks_tier)
        return self._by_price[key]


def _tariffs(prices: dict[str, Any], is_free: bool, lacks_tier: bool) -> list[Tariff]:
    """The one for the largest inputs comes first. There is none if the model has no price for tokens."""
    if prices.get("input_mtok") is None and not is_free:
        return []
    steps = {tier.start for price in prices.values() for tier in getattr(price, "tiers", ())}
    return [_tariff(prices, above, lacks_tier) for above in sorted({-1, *steps}, reverse=True)]


def _tariff(prices: dict[str, Any], above: int, lacks_tier: bool) -> Tariff:
    def rate(*names: str, per: int = 10**6) -> float:
        """The first of these that the model has."""
        price = next((prices[name] for name in names if prices.get(name) is not None), 0)
        passed = [tier.price for tier in getattr(price, "tiers", ()) if tier.start <= above]
        return float(passed[-1] if passed else getattr(price, "base", price)) / per

    text = Rates(
        input=rate("input_mtok"),
        cached=rate("cache_read_mtok", "input_mtok"),
        written=rate("cache_write_mtok", "input_mtok"),
        output=rate("output_mtok"),
        call=rate("requests_kcount", per=1000),
    )
    return Tariff(
        above=above,
        lacks_tier=lacks_tier,
        text=text,
        input_audio=rate("input_audio_mtok", "input_mtok"),
        cached_audio=rate("cache_audio_read_mtok", "input_audio_mtok", "cache_read_mtok", "input_mtok"),
        hour_written=rate("cache_write_1h_mtok", "cache_write_mtok", "input_mtok"),
        output_audio=rate("output_audio_mtok", "output_mtok"),
        output_image=rate("output_image_mtok", "output_mtok"),
        reasoning=rate("output_reasoning_mtok", "output_mtok"),
        search=rate("web_searches_kcount", per=1000),
    )


@cache
def is_installed() -> bool:
    return importlib.util.find_spec("genai_prices") is not None


class Catalogue:
    def __init__(self) -> None:
        self.is_loaded = False  # asking for a price is quick
        self._package: Any = None
        self._loading = threading.Lock()
        self._listings: dict[tuple[str | None, ...], Listing | None] = {}

    def load(self) -> None:
        """It is slow, so keep it off the app's threads."""
        with self._loading:
            if not self.is_loaded and is_installed():
                with Guard("loading prices"):
                    import genai_prices.data

                    self._package = genai_prices
            self.is_loaded = True

    def after_fork(self) -> None:
        """An import that another thread had begun never ends in the child, which then has no prices."""
        self.is_loaded = self.is_loaded or self._loading.locked()
        self._loading = threading.Lock()

    def tariff(self, call: CallRecord, input_tokens: int) -> Tariff | None:
        tier = call.billing.tier if call.billing else None
        key = (call.model, call.response_model, call.provider, call.api, call.host, tier)
        try:
            listing = self._listings[key]
        except KeyError:
            listing = self._look_up(call, tier)
            keep(self._listings, key, listing, _MAX_LISTINGS)
        return listing.tariff(input_tokens, call.started_ns) if listing else None

    def _look_up(self, call: CallRecord, tier: str | None) -> Listing | None:
        self.load()
        if self._package is None:
            return None
        names = [call.response_model or call.model, call.model]
        if call.model.endswith(":free"):  # the reply may name the paid model
            names = [call.model]
        for name in names:
            for price_list in lists_to_try(call):
                try:
                    found = self._package.calc_price(self._package.Usage(), name, provider_id=price_list)
                except ours(LookupError, ValueError):
                    continue
                return Listing(name, found, tier)
        return None


catalogue = Catalogue()
process.after_fork(catalogue.after_fork)
