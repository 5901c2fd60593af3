"""A quick sample of the made-up apps. benchmarks/faults.py runs many more."""

import pytest

from histwatch._findings import KINDS
from simulator.choices import PLAIN
from simulator.faults import FAULTS
from simulator.verdicts import judge, wires_of


@pytest.mark.parametrize("language", ["english", "chinese"])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_gets_its_finding_and_no_other(fault, language):
    number = 2 * list(FAULTS).index(fault) + (language == "chinese")
    wires = wires_of(fault)
    outcome = judge(
        number, **PLAIN | {"fault": fault, "language": language, "wire": wires[number % len(wires)]}
    )
    assert not outcome.is_missed
    assert outcome.false_alarms == {}


@pytest.mark.parametrize(("seed", "wire"), list(enumerate(wires_of("none"))))
def test_a_healthy_app_gets_no_finding(seed, wire):
    assert judge(seed, fault="none", wire=wire, users="alone").false_alarms == {}


def test_every_finding_has_a_fault():
    assert {fault.code for fault in FAULTS.values()} - {None} == set(KINDS)
