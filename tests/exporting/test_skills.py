"""Easy, medium and hard: how they are found, and that the scripts play as they were scored."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from quiz import OPTIONS, QUESTIONS

from research.evaluation import proving
from research.evaluation.handicap import Handicap, Handicapped
from research.evaluation.skills import weakness_for
from tests.exporting.languages import printed_by_csharp, require_mono, returned_by_gdscript
from tests.exporting.test_export import OWN, engine_run
from tests.exporting.test_gdscript import ADDON_GAME, printed
from tests.harness import command, refusal, train

LEARNING = (*OWN, "env=simulator", "vec.n_envs=16", "algo.n_steps=12", "algo.batch_size=48", "algo.gamma=0")
LEARNING += ("policy.net_arch=[8]", "algo.learning_rate=0.005", "train.minutes=null", "train.steps=3840")
LEARNING += ("wrappers=[frame_stack,normalize]", "wrappers.frame_stack.frames=2")
RUNS = {
    "quiz": ("env._target_=quiz.Quiz", "train.keep_every=0"),
    "contest": ("env._target_=quiz.Contest", "algo=maskable_ppo", "versus.opponents=[random]"),
}
SKILLS = [0, 0.25, 0.5, 0.75, 1]
EPISODES = 500
CUES = np.random.default_rng(0).integers(OPTIONS, size=(EPISODES, QUESTIONS))


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("skills")
    return {name: train(folder / name, *LEARNING, *overrides).path for name, overrides in RUNS.items()}


def levels_of(capsys, run, *options):
    """The steps, hesitation, randomness and scores of an export's levels, and all that it said."""
    capsys.readouterr()
    command("export", f"run={run}", "skills=true", *options)
    said = capsys.readouterr().out
    rows = [line.split()[2:6] for line in re.findall(r"^ *(?:easy|medium|hard) .*", said, re.MULTILINE)]
    numbers = [
        [float(cell.strip("%").replace(",", "")) / (100 if "%" in cell else 1) for cell in row]
        for row in rows
    ]
    return np.array(numbers).T, said


def answers_in_csharp():
    """The answers to `CUES` at each of `SKILLS`. Also holds `Reset` and `Act` to allocating nothing."""
    Path("cues").write_bytes(CUES.astype(np.uint8).tobytes())
    *answers, allocated, control = printed_by_csharp(
        f"""
        byte[] cues = System.IO.File.ReadAllBytes("cues");
        var all = Enumerable.Range(0, {OPTIONS});
        var seen = all.Select(cue => all.Select(i => i == cue ? 1f : 0f).ToArray()).ToArray();
        var flags = Enumerable.Range(0, Policy.MaskSize);
        var masks = all.Select(cue => flags.Select(i => i != (cue + 1) % {OPTIONS}).ToArray()).ToArray();
        var policy = new Policy {{ Random = new Random(1) }};
        var answers = new int[cues.Length];
        long allocated = 0;
        foreach (float skill in new[] {{ {"f, ".join(map(str, SKILLS))}f }}) {{
            long before = GC.GetAllocatedBytesForCurrentThread();
            policy.Skill = skill;
            for (int i = 0; i < cues.Length; i++) {{
                if (i % {QUESTIONS} == 0) policy.Reset();
                policy.Act(seen[cues[i]], masks[cues[i]]);
                answers[i] = policy.Discrete[0];
            }}
            allocated += GC.GetAllocatedBytesForCurrentThread() - before;
            Console.WriteLine(string.Join(" ", answers));
        }}
        var hidden = System.Reflection.BindingFlags.NonPublic | System.Reflection.BindingFlags.Instance;
        var memories = (double[][])typeof(Policy).GetField("memories", hidden).GetValue(policy);
        if (memories.Any(memory => memory.Sum() != 2)) throw new Exception("A network's frames fell behind.");
        Console.WriteLine(allocated);
        long atFirst = GC.GetAllocatedBytesForCurrentThread();
        answers = new int[1];
        Console.WriteLine(GC.GetAllocatedBytesForCurrentThread() - atFirst);
        """,
        "Policy.cs",
    )
    assert (int(allocated), 0 < int(control) < 100) == (0, True)
    return np.loadtxt(answers).reshape(len(SKILLS), *CUES.shape)


def answers_in_gdscript(godot, is_masked):
    mask = f"range({OPTIONS}).map(func(i): return i != (cue + 1) % {OPTIONS})" if is_masked else "[]"
    lines = [
        "var policy = load('res://policy.gd').new()",
        "policy.random.seed = 1",
        "var answers := []",
        f"for skill in {SKILLS}:",
        "\tpolicy.skill = skill",
        f"\tfor episode in {json.dumps(CUES.tolist())}:",
        "\t\tpolicy.reset()",
        "\t\tfor cue in episode:",
        f"\t\t\tanswers.append(policy.act(range({OPTIONS}).map(func(i): return i == cue), {mask}))",
        "assert(policy._memory_0.count(1.0) == 2)  # The frames of easy's network have kept up.",
        "return answers",
    ]
    return np.reshape(returned_by_gdscript(godot, lines, "policy.gd"), (len(SKILLS), *CUES.shape))


@pytest.mark.external
@pytest.mark.parametrize("target", ["gdscript", "csharp"])
@pytest.mark.parametrize("game", RUNS)
def test_a_script_plays_as_its_levels_were_scored(godot, runs, capsys, game, target):
    require_mono()
    out = {"gdscript": "policy.gd", "csharp": "Policy.cs"}[target]
    (steps, hesitation, _, reported), said = levels_of(
        capsys, runs[game], f"target={target}", f"out={out}", "episodes=400"
    )
    assert "was not checked" not in said
    assert all(line in Path(out).read_text() for line in said.splitlines()[-4:])
    is_duel = game == "contest"
    answers = answers_in_csharp() if target == "csharp" else answers_in_gdscript(godot, is_duel)
    scores = (answers == CUES).sum(axis=2)
    assert (np.diff(scores.mean(axis=1)) > 0).all()
    if is_duel:
        assert steps[0] <= steps[1] < steps[2] and not hesitation.any()
        assert "Easy still takes" in said
        assert not (answers == (CUES + 1) % OPTIONS).any()
        # Each of a level's episodes meets each of medium's.
        points = (1 + np.sign(scores[::2, :, None] - scores[2]).mean(axis=(1, 2))) / 2
        assert points == pytest.approx(reported, abs=0.06)
        assert points == pytest.approx([0.25, 0.5, 0.75], abs=0.07)
    else:
        assert scores[::2].mean(axis=1) == pytest.approx(reported, abs=0.3)


@pytest.fixture
def without_engines(monkeypatch):
    monkeypatch.setattr("research.exporting.targets.godot_at_hand", lambda given: None)


@pytest.mark.slow
@pytest.mark.usefixtures("without_engines")
def test_one_player_with_no_kept_checkpoints_gets_levels_by_score_on_episodes_of_their_own(
    runs, capsys, monkeypatch
):
    dealt = []
    play_episodes = proving.play_episodes

    def noting(stack, actor, count, seed):
        def noting_actor(observations, masks, slots, beginning):
            dealt.extend(
                stack.unwrapped._game._game.cues[slots[beginning]].reshape(-1, QUESTIONS + 1).tolist()
            )
            return actor(observations, masks, slots, beginning)

        return play_episodes(stack, noting_actor, count, seed)

    monkeypatch.setattr(proving, "play_episodes", noting)
    (steps, hesitation, _, scores), said = levels_of(
        capsys, runs["quiz"], "target=gdscript", "out=p.gd", "gap=0.3"
    )
    at_random = QUESTIONS / OPTIONS
    assert (scores - at_random) / (scores[-1] - at_random) == pytest.approx([0.4, 0.7, 1], abs=0.06)
    assert (steps.tolist(), np.sign(hesitation).tolist()) == ([3840] * 3, [1, 1, 0])
    assert 'Each level played 400 new episodes. The score is "return".' in said
    assert len(dealt) > 4000 and len(set(map(tuple, dealt))) > len(dealt) - 5


@pytest.mark.slow
@pytest.mark.usefixtures("without_engines")
def test_hard_is_the_named_checkpoint_and_too_wide_a_gap_is_narrowed(runs, capsys):
    options = ("target=gdscript", "out=b.gd", "checkpoint=384", "gap=0.45")
    (steps, *_), said = levels_of(capsys, runs["contest"], *options)
    assert steps.tolist() == [384] * 3 and "so the gap is only 0." in said


@pytest.mark.slow
def test_what_has_no_levels_is_refused(runs, zelda_run, capsys):
    train(Path("idle"), *LEARNING, *RUNS["quiz"], "algo.learning_rate=0", "train.steps=1")
    for arguments, words in (
        (("run=idle", "target=csharp", "skills=true"), "not clearly better than random play"),
        (("run=idle", "skills=true"), "needs target=gdscript or target=csharp"),
        (("run=idle", "target=csharp", "skills=true", "gap=0.5"), "gap"),
        (("run=idle", "target=csharp", "skills=true", "wrappers=[]"), "as it was trained"),
        ((f"run={zelda_run.path}", "target=gdscript", "skills=true"), "makes levels"),
        (
            (f"run={zelda_run.path}", "target=gdscript"),
            "cannot make levels. To make them in Godot, use target=gd",
        ),
    ):
        assert words in refusal(capsys, "export", *arguments)
    assert not list(Path("idle").glob("policy-*"))


@pytest.mark.external
def test_the_driver_hands_its_skill_to_the_policy(godot, tmp_path, capsys):
    learning = ("train.steps=1500", "algo.gamma=0", "algo.learning_rate=0.01", "train.keep_every=0")
    run = engine_run(tmp_path, "godot", "godot_game", "", *learning, keeps_game=True)
    shutil.copytree(ADDON_GAME, "game")
    levels_of(capsys, run.path, "target=gdscript", "out=game/policy.gd", "episodes=40")
    script = Path("game/policy.gd")
    script.write_text(re.sub(r"(func act.*\n)", r"\1\tprint('skill ', skill)\n", script.read_text()))
    scene = Path("game/game.tscn")
    scene.write_text(scene.read_text().replace("deterministic = true", "skill = 0.25"))
    output = printed(godot, "--path", "game")
    assert set(re.findall(r"skill (.*)", output)) == {"0.25"} and "ERROR" not in output


def test_a_handicap_repeats_and_replaces_actions_at_its_rates_and_never_across_episodes():
    slots = np.arange(20_000)
    actor = Handicapped(lambda seen, *_: seen, Handicap(0.2, 0.5), spaces.Discrete(1000), len(slots), seed=0)
    first = actor(np.full(len(slots), 7), None, slots, slots >= 0)
    second = actor(np.full(len(slots), 8), None, slots, slots % 2 == 0)
    assert np.mean(first == 7) == pytest.approx(0.8, abs=0.01)
    assert np.mean(second[::2] == 8) == pytest.approx(0.8, abs=0.015)
    assert np.mean(second[1::2] == first[1::2]) == pytest.approx(0.8 * 0.5, abs=0.015)


@given(st.floats(0.3, 4), st.floats(0.15, 0.85), st.integers(0, 1000))
def test_the_search_meets_its_aim_on_a_bent_and_noisy_curve(bend, aim, seed):
    generator = np.random.default_rng(seed)

    def measure(weakness):
        return 1 - weakness**bend + generator.normal(0, 0.02)

    weakness = weakness_for(aim, [(0.0, measure(0)), (1.0, measure(1))], measure)
    assert 1 - weakness**bend == pytest.approx(aim, abs=0.07)
