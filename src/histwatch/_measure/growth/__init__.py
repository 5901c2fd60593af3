"""Where is a conversation heading? Its steps, compactions, shape, slope and forecast.

There is one engine: `trend.advance` takes a Move for each main call, and `outlook` reads the result.
`live` makes a Move from the diff of two prompts. `replay` makes one from the sizes of two recorded calls.
"""

from histwatch._measure.growth.replay import is_partial, replay

__all__ = ["is_partial", "replay"]
