"""Values the last observations of truncated episodes in one forward pass. SB3 makes one for each."""

from typing import Any

import numpy as np
import torch
from gymnasium.vector.utils import concatenate, create_empty_array
from stable_baselines3.common.callbacks import BaseCallback


class BatchedBootstrap(BaseCallback):
    """For PPO and A2C."""

    def _on_step(self) -> bool:
        model: Any = self.model
        infos = self.locals["infos"]
        cut = [
            slot
            for slot in np.flatnonzero(self.locals["dones"]).tolist()
            if infos[slot]["TimeLimit.truncated"]
        ]
        if cut:
            # Without its last observation, SB3 leaves an episode's reward alone.
            rows = [infos[slot].pop("terminal_observation") for slot in cut]
            space = model.observation_space
            batch: Any = create_empty_array(space, len(cut))
            last = concatenate(space, rows, batch)
            with torch.no_grad():
                values = model.policy.predict_values(model.policy.obs_to_tensor(last)[0])
            self.locals["rewards"][cut] += model.gamma * values.cpu().numpy().ravel()
        return True
