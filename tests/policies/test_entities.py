from pathlib import Path

import torch
from hypothesis import given
from hypothesis import strategies as st

from research.policies.entities import EntityEncoder
from tests.harness import USER_CONF, command, train


@given(st.integers(0, 4), st.permutations(range(9)))
def test_neither_order_nor_padding_changes_the_features(count, order):
    torch.manual_seed(count)
    encoder, entities = EntityEncoder(3), torch.randn(2, count, 3)
    tight, loose = (torch.cat([entities, torch.zeros(2, size - count, 3)], dim=1) for size in (count or 1, 9))
    torch.testing.assert_close(encoder(loose[:, order]), encoder(tight))
    assert not torch.allclose(encoder(tight), encoder(tight + 1))


def test_a_policy_finds_the_marked_entity_behind_a_normaliser_and_is_exported(godot, capsys):
    crowd = (f"--config-dir={USER_CONF}", "env=shaped", "env._target_=riddles.Crowd", "wrappers=[normalize]")
    learn = ("algo.n_steps=16", "algo.batch_size=64", "algo.n_epochs=4", "algo.learning_rate=0.001")
    run = train(
        Path("run"), *crowd, *learn, "train.steps=3000", "eval.final_episodes=100", "eval.deterministic=true"
    )
    assert run.read_summary()["scores"]["return"]["mean"] > 0.95
    assert list(run.checkpoints.load_latest(["wrappers"])["wrappers"]["normalize"]["moments"]) == ["clock"]
    for target in ("onnx", "sb3", "gdscript"):
        command("export", "run=run", f"target={target}")
        assert "agreed with the policy on 256" in capsys.readouterr().out
