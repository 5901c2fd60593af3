import importlib.metadata
import os
import platform

import pytest

from histwatch import _capture
from histwatch._capture import Integration, Patch, patching, reach
from histwatch._capture.clients import openai
from histwatch._cli import main


def passing(wrapped, _, args, kwargs):
    return wrapped(*args, **kwargs)


@pytest.fixture
def doctor(monkeypatch, capsys, tmp_path):
    """Examine one made-up integration, whose distribution is pytest's."""
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.syspath_prepend(tmp_path)

    def examine(*patches, distribution="pytest"):
        integration = Integration("sample", distribution, patches, unwatched=("its WebSocket",))
        monkeypatch.setattr(_capture, "integrations", lambda: (integration,))
        assert main(["doctor"]) == 0
        return capsys.readouterr().out

    return examine


PRESENT = Patch("colorsys", "rgb_to_hsv", passing)


def test_it_reports_the_real_client_the_vocabulary_and_the_endpoint(doctor):
    os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] = "http://me:secret@localhost:4318"
    output = doctor(*openai.INTEGRATION.patches, distribution="openai")
    assert f"(openai {importlib.metadata.version('openai')}): patched" in output
    assert "o200k_base: loaded" in output
    assert "localhost:4318/v1/traces" in output
    assert "secret" not in output


def test_it_lists_unwatched_paths_and_leaves_nothing_patched(doctor):
    assert ": patched\n    not watched: its WebSocket\n" in doctor(PRESENT)
    assert not patching.is_applied(PRESENT)


def test_a_target_that_has_moved_is_named(doctor):
    output = doctor(PRESENT, Patch("colorsys", "moved", passing), Patch("colorsys", "rare", passing, True))
    assert ": partly patched\n    not patched: this version has no colorsys.moved\n" in output
    assert "rare" not in output


def test_a_broken_install_is_named_and_its_noise_is_kept_out(doctor, tmp_path):
    (tmp_path / "broken.py").write_text("print('banner')\nraise RuntimeError('bad build')")
    output = doctor(Patch("broken", "call", passing))
    assert ": not patched\n    not patched: broken (RuntimeError: bad build)\n" in output
    assert "banner" not in output


def test_a_missing_extra_is_not_a_fault(doctor, tmp_path):
    (tmp_path / "plugin.py").write_text("import its_extra")
    assert ": patched\n    not in use: plugin needs its_extra\n" in doctor(
        PRESENT, Patch("plugin", "f", passing)
    )


def test_it_says_what_is_not_installed_and_that_spans_go_nowhere(doctor):
    output = doctor(PRESENT, distribution="absent-distribution")
    assert "not installed: sample" in output
    assert "nowhere" in output and "OTEL_EXPORTER_OTLP_ENDPOINT" in output


def test_a_wrong_variable_is_named(monkeypatch, capsys):
    monkeypatch.setenv("HISTWATCH_WATERMARK", "soon")
    assert main(["doctor"]) == 2
    assert "HISTWATCH_WATERMARK" in capsys.readouterr().err


def test_it_lists_clients_that_have_no_wrapper_as_watched_or_not(doctor, monkeypatch):
    carried = (reach.Carried("openai", ("sample", "absent")), reach.Carried("wrapt", ("absent",)))
    monkeypatch.setattr(reach, "CARRIED", carried)
    monkeypatch.setattr(reach, "UNSEEN", (reach.Unseen("rich", "rich", "uses gRPC"),))
    output = doctor(PRESENT)
    assert ": watched through sample\n" in output
    assert ": not watched: it needs absent to be patched\n" in output
    assert ": not watched: it uses gRPC\n" in output


def test_it_says_what_is_left_out(doctor):
    os.environ["HISTWATCH_DISABLE"] = "sample"
    assert ": left out by HISTWATCH_DISABLE\n" in doctor(PRESENT)


def test_a_module_of_the_standard_library_has_pythons_version(doctor):
    assert f"(colorsys {platform.python_version()}): patched" in doctor(PRESENT, distribution="colorsys")
