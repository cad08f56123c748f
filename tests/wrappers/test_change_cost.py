import numpy as np
import pytest

from tests.harness import envs_of

SMALL = ("env.width=4", "env.height=3", "env.change_percentage=0.5", "vec.n_envs=3")


def play(*overrides):
    generator = np.random.default_rng(0)
    with envs_of(*SMALL, *overrides) as envs:
        envs.reset()
        steps = [envs.step(generator.integers(3, size=3))[1:] for _ in range(80)]
    episodes = [
        [info["episode"] for info in slot if "episode" in info]
        for slot in zip(*[s[2] for s in steps], strict=True)
    ]
    rewards, dones = (np.array([step[part] for step in steps]) for part in (0, 1))
    return rewards, dones, episodes


@pytest.mark.parametrize("vec", ["batched", "dummy"])
def test_each_change_is_charged_once_and_returns_stay_raw(vec):
    free, _, raw_episodes = play(f"vec={vec}", "wrappers=[]")
    charged, dones, episodes = play(f"vec={vec}", "wrappers=[change_cost]", "wrappers.change_cost.cost=0.25")
    for slot in range(3):
        paid = (free - charged)[:, slot].cumsum()[dones[:, slot]]
        changes = [episode["changes"] for episode in episodes[slot]]
        assert len(changes) > 2
        assert np.diff(paid, prepend=0).tolist() == [0.25 * count for count in changes]
        assert [episode["r"] for episode in episodes[slot]] == [
            episode["r"] for episode in raw_episodes[slot]
        ]
