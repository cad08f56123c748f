"""Bad input gets a line or two that name the key and the fix, and leaves nothing behind."""

import pytest

from tests.harness import USER_CONF, refusal


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("+experiment=quikstart", "Did you mean quickstart?"),
        ("+experimnt=quickstart", "Did you mean experiment?"),
        ("algo=pop", "algo: there is no 'pop'"),
        ("alog=ppo", "Did you mean algo?"),
        ("wrappers=[corp]", "Did you mean crop?"),
        ("wrappers=[crop,crop]", "twice"),
        ("algo.gama=0.9", "Did you mean algo.gamma?"),
        ("+algo.gama=0.9", "Did you mean algo.gamma?"),
        ("n_envs=4", "Did you mean vec.n_envs?"),
        ("wrappers.crop.siz=3", "Did you mean wrappers.crop.size?"),
        ("wrappers.max_step.steps=3", "Add wrappers=[crop,one_hot,render_monitor,max_step]"),
        ("+experiment=quickstart wrappers=[crop] wrappers.normalize.clip=3", "normalize is not in use"),
        ("train=5", "train is a section"),
        ("train.steps=many", "train.steps='many'"),
        ("train.steps=1.5", "train.steps=1.5"),
        ("train.steps=1,000,000", "without commas"),
        ("train.steps=null", "Set at least one budget"),
        ("train.steps", "KEY=VALUE"),
        ("train.minutes=nan", "train.minutes"),
        ("seed=-1", "seed=-1"),
        ("seed=${nowhere}", "nowhere"),
        ("device=gpu", "cuda"),
        ("device=cuda:99", "Use device=cpu"),
        ("algo.learning_rate={start:1e-3}", "algo.learning_rate.end is missing"),
        ("algo.learning_rate={start:1,end:0,shape:exponential}", "above 0"),
        ("env.problem=zleda", "Did you mean zelda?"),
        ("env.change_percentage=20", "env.change_percentage=20"),
        ("env.width=257", "256x256"),
        ("env.weights.region=2", "Did you mean regions?"),
        ("env.parameters.target_pth=2", "Did you mean env.parameters.target_path?"),
        ("env.probabilities.solid=0.2", "random_probs=false"),
        ("env=gymnasium env.id=CartPol-v1", "Did you mean CartPole-v1?"),
        ("env=gymnasium env.kwargs.speed=3", "env.kwargs"),
        ("env=gymnasium vec=batched", "Use vec=dummy or vec=subproc"),
        ("env=gymnasium wrappers=[crop]", "only env=pcgrl"),
        ("env=gymnasium policy=cnn", "needs images"),
        ("env=counter env.lenght=3", "Did you mean env.length?"),
        ("env=counter env._target_=absent.Env", "No module named 'absent'"),
        ("env=counter env._target_=toys.Absent", "no class or function"),
        ("env.representation=wide", "wrappers.crop needs a cursor, but env.representation=wide has none."),
        ("wrappers=[one_hot,crop]", "Move crop earlier"),
        ("wrappers=[crop,level_features]", "Remove crop"),
        ("wrappers=[frame_stack]", "after one_hot"),
        ("env.problem=smb env.height=3", "4 rows or more"),
        ("env.problem=zelda env.probabilities.lava=1", "Choose from: empty, solid, player"),
        ("wrappers=[crop,alp_gmm]", "controls from: regions, path-length"),
        ("wrappers=[conditional_reward,uniform_targets]", "has no controls"),
        ("env=gymnasium wrappers=[alp_gmm]", "wrappers.alp_gmm.box.NAME"),
        ("+experiment=binary_control wrappers.conditional_reward.controls=[size]", "Choose from: regions"),
        ("+experiment=binary_control wrappers.conditional_reward.targets.regions=500", "from 0 up to 128"),
        ("+experiment=binary_control wrappers.uniform_targets.box.path-length=[5,500]", "from 0 up to 136"),
        ("+experiment=binary_control wrappers=[conditional_reward,level_features]", "would hide the targets"),
        ("policy=nca", "env.representation=cellular"),
        ("eval.metric=succes", "Did you mean success?"),
        ("algo=sac", "algo=sac needs Box actions"),
        ("+experiment=pendulum algo=dqn", "algo=dqn needs Discrete actions"),
        ("policy=fully_conv", "env.representation=wide"),
        ("policy=per_cell", "env.representation=wide"),
        ("+experiment=binary_wide wrappers=[one_hot]", "split_binary=true"),
        ("env=gymnasium wrappers=[budget_mix]", "only env=pcgrl"),
        ("+experiment=binary_narrow wrappers.budget_mix.change_percentages=[20]", "change_percentages"),
        ("policy=cnn wrappers.crop.size=5", "policy.strides"),
        ("algo.n_steps=1e9", "algo.n_steps"),
        ("algo=dqn algo.buffer_size=1e12", "algo.buffer_size"),
        ("vec=subproc vec.n_envs=100000", "Lower vec.n_envs"),
        ("resume=nowhere", "resume=nowhere is not a run directory"),
        ("init_from=nowhere", "init_from=nowhere is not a run directory"),
    ],
)
def test_overrides(arguments, expected, capsys, tmp_path):
    assert expected in refusal(capsys, "train", *arguments.split(), "--config-dir", USER_CONF)
    assert not list(tmp_path.iterdir())


def test_a_misspelt_key_in_a_sweep_starts_no_job(capsys, tmp_path):
    message = refusal(capsys, "train", "-m", "seed=range(2)", "algo.gama=0.9,0.8", "hydra.sweep.dir=sweep")
    assert "Did you mean algo.gamma?" in message
    assert not list(tmp_path.iterdir())


HEADER = "# @package _global_\n"


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        ("experiment/mine.yaml", "train:\n  steps: 5\n", "Make `# @package _global_` its first line"),
        (
            "experiment/mine.yaml",
            "defaults:\n  - override /env: pcgrl\nseed: 5\n",
            "mine.yaml lacks its header",
        ),
        ("experiment/mine.yaml", HEADER + "algo:\n  gama: 0.5\n", "Did you mean algo.gamma?"),
        ("experiment/mine.yaml", HEADER + "algo: dqn\n", "override /algo: dqn"),
        ("experiment/mine.yaml", HEADER + "wrappers: [crop]\n", "wrappers"),
        ("experiment/mine.yaml", HEADER + "wrappers:\n  corp:\n    size: 5\n", "Did you mean crop?"),
        ("experiment/mine.yaml", HEADER + "defaults:\n  - override /algo: dqnn\n", "Did you mean dqn?"),
        ("experiment/mine.yaml", HEADER + "seed: [1\n", "mine.yaml"),
        ("experiment/mine.yaml", "", "lacks its header"),
        ("experiment/mine.yml", HEADER, "mine.yaml"),
        ("experiment/quickstart.yaml", HEADER, "name of a built-in file"),
        ("wrappers/mine.yaml", "_target_: toys.Bonus\n", "# @package wrappers.NAME"),
    ],
)
def test_files(path, text, expected, capsys, tmp_path):
    file = tmp_path / "conf" / path
    file.parent.mkdir(parents=True)
    file.write_text(text)
    assert expected in refusal(capsys, "train", f"+{file.parent.name}={file.stem}", "--config-dir=conf")
    assert not (tmp_path / "runs").exists()
