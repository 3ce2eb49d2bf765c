import pytest
from structlog.testing import CapturingLogger

from headsmith_shared import progress


@pytest.mark.parametrize("is_server", [False, True])
def test_a_long_wait_shows_as_text_or_as_log_lines(is_server, monkeypatch, capsys):
    monkeypatch.setenv("HF_HUB_DISABLE_PROGRESS_BARS", "1" if is_server else "0")
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0)
    monkeypatch.setattr(progress, "log", log := CapturingLogger())
    with progress.Progress(desc="Quantising", total=4) as bar:
        bar.update(3)
    printed, logs = capsys.readouterr().err, [each.kwargs for each in log.calls]
    if is_server:
        assert (logs[-1]["task"], logs[-1]["done"], printed) == ("Quantising", 3, "")
    else:
        assert ("Quantising" in printed, "3/4" in printed, logs) == (True, True, [])
