"""Each call adds more than the last, as when the history is written into itself."""

from histwatch._findings._kind import Evidence, FindingKind, Values
from histwatch._measure.main_call import MainCall


class GrowthAccelerates(FindingKind[None]):
    """Raised when the growth of a call or turn rises by a similar factor of at least 1.4: four times in a
    row to 600 tokens or more, or three times to 2,000 or more.

    Or it reaches 300, after it doubled three times, or rose five times by a similar amount or a similar
    factor of at least 1.15. The forecast then assumes that it goes on rising.
    """

    code = "growth_accelerates"
    title = "Growth speeds up"
    past_title = "Growth sped up"
    templates = {
        "steps": "The last {unit}s added {first:,}, {second:,}, {third:,} and then {last:,} tokens.",
    }
    fix = "Look for code that writes the history, or an earlier prompt, into a new message."
    urgency = 230
    needs = ("shape",)
    shown_by = "calls in a row"
    looks_at = ("rising steps",)

    def check(self, call: MainCall, memory: None, found: list[Evidence]) -> None:
        rise = call.outlook.acceleration
        if rise is None or not rise.is_sure:
            return
        last, third, second, first = rise.steps[:4]
        values: Values = {"unit": rise.unit, "first": first, "second": second, "third": third, "last": last}
        found.append(Evidence("steps", values))


KIND = GrowthAccelerates()
