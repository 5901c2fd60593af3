"""Each call adds more than the last, as when the history is written into itself."""

from collections.abc import Iterator

from histwatch._findings._kind import Evidence, FindingKind
from histwatch._measure.growth.acceleration import acceleration_of
from histwatch._measure.main_call import MainCall


class GrowthAccelerates(FindingKind[None]):
    code = "growth_accelerates"
    title = "Growth speeds up"
    raised_when = (
        "The growth of a call or turn rises by a similar factor of at least 1.4: four times in a row to 600 "
        "tokens or more, or three times to 2,000 or more. Or it rises five times to 300 or more, by a "
        "similar amount or a similar factor of at least 1.15. The forecast then assumes that it goes on "
        "rising."
    )
    fix = "Look for code that writes the history, or an earlier prompt, into a new message."
    urgency = 230
    needs = ("shape",)
    shown_by = "calls in a row"

    def check(self, call: MainCall, memory: None) -> Iterator[Evidence]:
        rise = acceleration_of(call.trend)
        if rise is None or not rise.is_sure:
            return
        steps = ", ".join(f"{tokens:,}" for tokens in reversed(rise.steps[1:4]))
        yield Evidence(f"The last {rise.unit}s added {steps} and then {rise.steps[0]:,} tokens.")


KIND = GrowthAccelerates()
