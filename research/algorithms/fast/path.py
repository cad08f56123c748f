"""Keeps a policy's fast twin true to it."""

from stable_baselines3.common.policies import BasePolicy

from research.algorithms.fast.network import FastNetwork


class FastPath:
    def __init__(self, threads: int, is_watched: bool) -> None:
        """A run `is_watched` if it has callbacks, which may replace layers, hook them or keep a rollout."""
        self._threads, self.is_watched = threads, is_watched
        self._network: FastNetwork | None = None

    def network_of(self, policy: BasePolicy) -> FastNetwork | None:
        """With the policy's present weights, or None where the kernels cannot compute it."""
        if self._network is None or self.is_watched:
            self._network = FastNetwork.of(policy, self._threads)
        else:
            self._network.load_weights()
        return self._network
