"""Checks a run's environments, and builds a learner for each kind of agent that is trained."""

from contextlib import ExitStack, closing
from dataclasses import replace

import torch
from gymnasium.vector import VectorEnv
from stable_baselines3.common.base_class import BaseAlgorithm

from research.algorithms.building import build_model, leaves_out_idle_slots, take_fast_path
from research.algorithms.global_state import own_randomness, torch_threads
from research.algorithms.hardware import CPU, choose_device, useful_threads
from research.config.parse import Config, config_of_kind
from research.contract import slot_seeds
from research.envs.adapter import Sb3Adapter
from research.errors import UserError, about_kind
from research.runs.by_kind import ByKind
from research.training.budget import Budget
from research.training.learner import Learner
from research.training.preflight import check_stack, mask_refusal
from research.training.signals import StopRequest
from research.training.warm_start import start_from
from research.traits import Traits

_KNOWN_ROLLOUTS = ("research.", "stable_baselines3.")


class Assembly:
    """A run's checked environments, from which its learners are built.

    It leaves it to `cleanup` to close them, and to restore what it borrows from the process.
    """

    def __init__(self, config: Config, stacks: ByKind[VectorEnv], cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self._configs: dict[str | None, Config] = {}
        self._envs: dict[str | None, Sb3Adapter] = {}
        # For each learner, a line on where and how it computes.
        self.hardware_accounts: dict[str | None, str] = {}
        for stack in stacks.values():
            cleanup.enter_context(closing(stack))
        for index, (kind, stack) in enumerate(stacks.items()):
            with about_kind(kind):
                own = config_of_kind(config, kind)
                if index:  # Under one seed, two kinds would explore in the same way.
                    own = replace(own, run=replace(own.run, seed=slot_seeds(own.run.seed, index)[-1]))
                self._configs[kind] = own
                reads_infos = bool(own.callbacks or own.own_algo)
                self._envs[kind] = Sb3Adapter(stack, mask_refusal(own), whole_infos=reads_infos)
                check_stack(own, stack, stack.num_envs)

    def learners(self, budget: Budget, stop: StopRequest, *, is_new: bool) -> list[Learner]:
        learners, threads = [], 1
        for kind, config in self._configs.items():
            envs = self._envs[kind]
            with about_kind(kind):
                if (device := choose_device(config, envs.stack)) != CPU:
                    self._cleanup.enter_context(own_randomness(device, config.run.seed))
                model = build_model(config, envs)
                is_fast = take_fast_path(model, config)
                if not is_fast:
                    threads = max(threads, useful_threads(config, model.policy, _minibatch_rows(model)))
                self.hardware_accounts[kind] = _hardware_account(config, device, threads, is_fast=is_fast)
                _check_idle_slots(config, model, envs.traits)
                if is_new and config.run.init_from:
                    start_from(config, config.run.init_from, model, envs)
                learners.append(Learner(kind, config, model, envs, budget, stop))
        self._cleanup.enter_context(torch_threads(threads))
        return learners


def _minibatch_rows(model: BaseAlgorithm) -> int:
    """A2C and its like learn from a whole rollout at once."""
    return getattr(model, "batch_size", None) or getattr(model, "n_steps", 1) * model.n_envs


def _hardware_account(config: Config, device: torch.device, threads: int, *, is_fast: bool) -> str:
    if device != CPU:
        return f"Device: {device}."
    how = f"the fast path, up to {config.train.threads}" if is_fast else f"torch, {threads}"
    account = f"Device: cpu ({how} thread(s))."
    if config.run.device == "auto" and torch.cuda.is_available():
        account += " The network is too small to gain from the GPU, which device=cuda would use."
    return account


def _check_idle_slots(config: Config, model: BaseAlgorithm, traits: Traits) -> None:
    if not traits.may_idle:
        return
    if not leaves_out_idle_slots(model):
        raise UserError(
            f"{config.choice('algo')} cannot leave out idle slots, and {traits.idle_reason}. "
            "Use one of the built-in algorithms or a subclass, with its usual buffer of single steps."
        )
    author = type(model).collect_rollouts.__module__  # type: ignore[attr-defined]
    if not author.startswith(_KNOWN_ROLLOUTS) and not config.train.handles_idle_slots:
        raise UserError(
            f"{config.choice('algo')} has a custom collect_rollouts, and {traits.idle_reason}.\n"
            "If it calls super(), or leaves out steps with info['active'] false, "
            "set train.handles_idle_slots=true."
        )
