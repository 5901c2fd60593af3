import json

import pytest

from histwatch._prompt.facts import texts_in


@pytest.mark.parametrize(
    ("text", "held"),
    [
        ("She is VEGAN.", ["vegan"]),
        (json.dumps({"note": "对花生过敏"}), ["花生过敏"]),
        (json.dumps(json.dumps("花生过敏")), ["花生过敏"]),
        ("She eats anything.", []),
    ],
)
def test_a_fact_is_found_in_any_case_and_through_the_escapes_of_json(text, held):
    assert texts_in(text, ["vegan", "花生过敏"]) == held
