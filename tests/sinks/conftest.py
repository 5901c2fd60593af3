import pytest

from histwatch._settings import Settings
from histwatch._sinks.outputs import Outputs
from support.telemetry import Telemetry


@pytest.fixture
def outputs():
    outputs = Outputs()
    yield outputs
    outputs.close()


@pytest.fixture
def telemetry():
    return Telemetry()


@pytest.fixture
def sinks(outputs, telemetry):
    return outputs.configure(Settings(), telemetry.tracer_provider, telemetry.meter_provider)
