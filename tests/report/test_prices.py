"""Cache writes, and prices that the user gives."""

import genai_prices
import pytest

from histwatch._report import prices
from support.calls import play, record
from support.changed import replace


@pytest.mark.parametrize("model", ["gpt-4o", "claude-sonnet-4-5"])
@pytest.mark.parametrize("tokens", [900, 300_000])
def test_cache_writes_are_priced_apart_from_reads(model, tokens):
    (call,) = play(turns=1, model=model)
    call = replace(call, input_tokens=tokens, cached_tokens=400, cache_written_tokens=300)
    usage = genai_prices.Usage(
        input_tokens=tokens, cache_read_tokens=400, cache_write_tokens=300, output_tokens=50
    )
    assert prices.as_recorded(call) == pytest.approx(float(genai_prices.calc_price(usage, model).total_price))


def test_the_terminal_gives_the_cost_of_cache_writes(cli, tmp_path):
    calls = [replace(call, cache_written_tokens=100) for call in play(turns=10, model="claude-sonnet-4-5")]
    _, out, _ = cli("report", record(tmp_path / "calls", calls), "--price", "claude-sonnet-4-5=3,15,0.3,4")
    assert "1,000 were written to it. The writes cost $0.0040." in " ".join(out.split())


def test_the_report_says_how_to_give_a_price_and_then_uses_it(cli, report, tmp_path):
    path = record(tmp_path / "calls", play(turns=2, model="home-made"))
    assert "--price home-made=INPUT,OUTPUT" in " ".join(cli("report", path)[1].split())
    result = report(path, "--price", "home-made=10,100")
    assert result["totals"]["cost_usd"] == result["what_if"]["recorded"]["cost_usd"] == 0.014
    assert report(path)["totals"]["cost_usd"] is None


@pytest.mark.parametrize("price", ["m", "m=1", "=1,2", "m=1,x", "m=1,-2", "m=nan,1", "m=1,2,3,4,5"])
def test_a_wrong_price_gets_one_line(cli, price):
    status, _, err = cli("report", "calls.jsonl", f"--price={price}")
    assert (status, err.count("\n"), "MODEL=INPUT,OUTPUT" in err) == (2, 1, True)
