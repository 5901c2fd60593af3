"""The totals behind the counters of output, cached and wasted tokens, and of cost."""

from collections import Counter, deque
from collections.abc import Iterator
from operator import add

from opentelemetry.metrics import Observation

from histwatch import _prices as prices
from histwatch._findings import KINDS
from histwatch._prices.catalogue import catalogue
from histwatch._process import start_thread
from histwatch._record import CallRecord

PART = "histwatch.part"
FINDING_CODE = "histwatch.code"
ESTIMATED = "histwatch.estimated"

_MAX_UNPRICED = 256  # when this many calls wait for a collection to load the prices, a thread loads them


class _Account:
    """The totals of the calls that share their labels."""

    def __init__(self, labels: dict[str, str]) -> None:
        self.labels = labels
        self.output = 0
        self.cached = 0
        self.costs: dict[bool, list[float]] = {}  # by part, for estimates and for the rest


class Spending:
    """The caller holds a lock for `add` and `price_waiting_calls`. Any thread may read the totals."""

    def __init__(self) -> None:
        self._accounts: dict[int, _Account] = {}  # by the id of its labels, which it keeps alive
        self._wasted = Counter(dict.fromkeys(KINDS, 0))
        self._unpriced: deque[tuple[CallRecord, prices.Usage, _Account]] = deque()

    def add(self, record: CallRecord, labels: dict[str, str]) -> None:
        """Give the same object for the same labels."""
        if not prices.is_billed(record):
            return
        account = self._accounts.get(id(labels))
        if account is None:
            account = self._accounts[id(labels)] = _Account(labels)
        usage = prices.usage_of(record)
        account.output += usage.output or 0
        account.cached += usage.cached
        for finding in record.findings:
            self._wasted[finding.code] += finding.wasted_tokens or 0

        if catalogue.is_loaded:
            _add_cost(record, usage, account)
            return
        self._unpriced.append((record, usage, account))
        if len(self._unpriced) == _MAX_UNPRICED and not start_thread(catalogue.load):
            catalogue.load()

    def load_prices(self) -> None:
        """For the collecting thread, which should hold no lock that a call needs."""
        if self._unpriced:
            catalogue.load()

    def price_waiting_calls(self) -> None:
        while self._unpriced and catalogue.is_loaded:
            _add_cost(*self._unpriced.popleft())

    def output_tokens(self) -> Iterator[Observation]:
        for account in list(self._accounts.values()):
            yield Observation(account.output, account.labels)

    def cached_tokens(self) -> Iterator[Observation]:
        for account in list(self._accounts.values()):
            yield Observation(account.cached, account.labels)

    def wasted_tokens(self) -> Iterator[Observation]:
        for code, tokens in dict(self._wasted).items():
            yield Observation(tokens, {FINDING_CODE: code})

    def costs(self) -> Iterator[Observation]:
        """A model with no price has no series, because zero would say that it is free."""
        for account in list(self._accounts.values()):
            for is_estimate, costs in dict(account.costs).items():
                labels = account.labels | {ESTIMATED: "true" if is_estimate else "false"}
                for part, cost in zip(prices.COST_PARTS, costs, strict=True):
                    yield Observation(cost, labels | {PART: part})


def _add_cost(record: CallRecord, usage: prices.Usage, account: _Account) -> None:
    rates = prices.list_rates(record, usage.input)
    if rates is None or usage.output is None:
        return
    costs = prices.cost_by_part(record, rates, usage)
    is_estimate = prices.is_estimate(record)
    earlier = account.costs.get(is_estimate)
    account.costs[is_estimate] = list(map(add, earlier, costs)) if earlier else costs
