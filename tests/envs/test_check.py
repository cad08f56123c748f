import pytest

from research.envs.conformance import CHECKS, examine
from tests.harness import USER_CONF, command, config

CLIMB = "env=simulator env._target_=sims.Climb vec.n_envs=8"
SLOPPY = "env=counter env._target_=sims.Sloppy vec.n_envs=2"
HAND_WRITTEN = "env=vecenv env._target_=sims.HandWritten vec.n_envs=4"
BROKEN = [
    (f"{CLIMB} +env.fault=negative", "space"),
    (f"{SLOPPY} +env.flaw=float64", "dtype"),
    (f"{SLOPPY} +env.flaw=reuse", "buffers"),
    (f"{HAND_WRITTEN} +env.fault=reuse", "buffers"),
    (f"{SLOPPY} +env.flaw=not_a_number", "numbers"),
    (f"{CLIMB} +env.fault=nan_reward", "numbers"),
    (f"{HAND_WRITTEN} +env.fault=late_last", "final"),
    (f"{HAND_WRITTEN} +env.fault=no_last", "final"),
    (f"{CLIMB} +env.fault=resets_itself", "final"),
    (f"{CLIMB} +env.fault=hidden_clock", "truncation"),
    (f"{CLIMB} +env.fault=endless", "truncation"),
    (f"{SLOPPY} +env.flaw=always_done", "lengths"),
    (f"{CLIMB} +env.fault=no_legal_action", "masks"),
    (f"{SLOPPY} +env.flaw=allows_all", "masks"),
    (f"{CLIMB} +env.fault=unseeded", "seeds"),
    (f"{HAND_WRITTEN} +env.fault=made_up_totals", "totals"),
    (f"{HAND_WRITTEN} +env.fault=mute", "attributes"),
]


@pytest.mark.slow
@pytest.mark.parametrize(("overrides", "check"), BROKEN)
def test_each_fault_trips_its_own_check_alone(overrides, check):
    assert list(examine(config(*overrides.split())).faults) == [check]


def test_every_check_has_a_broken_environment():
    # That for scripts is in backends/test_broken_games.py.
    assert {check for _, check in BROKEN} == set(CHECKS) - {"scripts"}


def test_the_command_reports_in_words_and_by_its_exit_code(capsys):
    command("check", "--config-dir", USER_CONF, *CLIMB.split())
    assert "steps/s" in (report := capsys.readouterr().out)
    assert "No faults found" in report
    with pytest.raises(SystemExit, match="1"):
        command("check", "--config-dir", USER_CONF, *CLIMB.split(), "+env.fault=negative")
    assert "where its space allows 0 to 100" in capsys.readouterr().out
