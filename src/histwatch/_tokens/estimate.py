"""Estimate o200k's count of a text with no vocabulary."""


def estimate(text: str) -> int:
    extra_bytes = len(text.encode("utf-8", "replace")) - len(text)
    return max(1, round(len(text) / 4.4 + extra_bytes / 4))
