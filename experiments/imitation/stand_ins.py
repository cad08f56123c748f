"""What stands in for people and for Unity here: scripted players, and a game that only has spaces."""

import gymnasium
import numpy as np
from gymnasium import spaces


def swing_up(observations: np.ndarray, masks: None) -> np.ndarray:
    """Plays Pendulum: pumps in the energy that it needs to stand, and then balances."""
    cosine, sine, speed = observations.T
    angle = np.arctan2(sine, cosine)
    missing_energy = 15 * (1 - cosine) - speed**2 / 2
    pumping = np.where(speed < 0, -1, 1) * missing_energy
    balancing = -10 * angle - 2 * speed
    return np.where(cosine > 0.85, balancing, pumping).clip(-2, 2)[:, None]


def balance(observations: np.ndarray, masks: None) -> np.ndarray:
    """Plays CartPole."""
    return (observations @ [0.1, 0.5, 10, 2] > 0).astype(int)


class SpacesOnly(gymnasium.Env):
    """A game with just the spaces of a Unity behaviour, so that its recordings can be cloned."""

    def __init__(self, sensors: list[int], n_options: int) -> None:
        parts = [(f"obs_{index}", spaces.Box(-np.inf, np.inf, (size,))) for index, size in enumerate(sensors)]
        self.observation_space = spaces.Dict(parts)
        self.action_space = spaces.Discrete(n_options)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        return self.observation_space.sample(), {}
