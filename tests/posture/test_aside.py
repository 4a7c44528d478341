import os

import pytest

from posture import aside


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(aside, "usable_cores", lambda: 2)


def test_calls_go_to_a_process_that_ends_with_the_block():
    with aside.helping("tabnanny"):
        helper = aside.aside(os.getpid)
        assert helper != os.getpid() and aside.aside(int, "11", base=2) == 3
        assert aside.aside(print, "no answer") is None
    assert aside.aside(os.getpid) == os.getpid()
    with pytest.raises(ProcessLookupError):
        os.kill(helper, 0)


def test_a_failure_there_is_repeated_here():
    with aside.helping("tabnanny"):
        with pytest.raises(ValueError, match="eleven"):
            aside.aside(int, "eleven")
        assert aside.aside(os.getpid) == os.getpid()


def test_a_module_that_is_loaded_needs_no_process():
    with aside.helping("os"):
        assert aside.aside(os.getpid) == os.getpid()
