"""How big is a call? Its total, its parts, and the room that is left."""

from histwatch._measure.size.room import room_left_of

__all__ = ["room_left_of"]
