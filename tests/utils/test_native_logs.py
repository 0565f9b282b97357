import os
import threading

import pytest

from palmjax.utils import native_logs


@pytest.mark.parametrize(("is_enabled", "expected"), [(False, "INFO: a\nb\n"), (True, "b\n")])
def test_lines_are_dropped_only_after_enabling(capfd, monkeypatch, is_enabled, expected):
    monkeypatch.setattr(native_logs, "_is_enabled", threading.Event())
    if is_enabled:
        native_logs.enable_filtering()
    with native_logs.filter_stderr(b"INFO"):
        os.write(2, b"INFO: a\nb\n")
    os.write(2, b"INFO: after\n")
    assert capfd.readouterr().err == expected + "INFO: after\n"
