"""Hydra's private names stay in one module, which leaves a caller's Hydra as it was."""

import re

import pytest
from hydra import compose, initialize_config_dir, version
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import JobReturn, JobRuntime, JobStatus
from omegaconf import OmegaConf

from research import UserError, load_config
from research.config.folders import Folders
from research.config.hydra_private import error_of, isolated_hydra
from tests.harness import ROOT


def test_no_other_module_imports_one():
    private = re.compile(r"^\s*(from|import) (hydra|omegaconf)\S*(\._| import .*\b_)", re.MULTILINE)
    users = [
        path.name for path in (ROOT / "research").rglob("*.py") if private.search(path.read_text("utf-8"))
    ]
    assert users == ["hydra_private.py"]


def test_a_jobs_error_is_read_without_a_word(capsys):
    job, error = JobReturn(status=JobStatus.FAILED), ValueError()
    job.return_value = error
    assert error_of(job) is error
    job.status = JobStatus.COMPLETED
    assert error_of(job) is None
    assert not capsys.readouterr().err


def test_load_config_leaves_no_hydra_behind():
    load_config()
    assert not (GlobalHydra.instance().is_initialized() or HydraConfig.initialized())
    assert not OmegaConf.has_resolver("hydra")


def test_load_config_leaves_the_callers_own_hydra_as_it_was(tmp_path):
    (tmp_path / "app.yaml").write_text("name: ${hydra:job.name}\ntime: ${now:any}\n")
    # The outer one only undoes what this test does.
    with isolated_hydra(Folders()):
        GlobalHydra.instance().clear()
        initialize_config_dir(str(tmp_path), job_name="mine", version_base="1.2")
        OmegaConf.register_new_resolver("now", lambda _: "never", replace=True)
        HydraConfig.instance().set_config(compose("app", return_hydra_config=True))

        assert load_config("logger.wandb.project=${hydra:job.name}").logger.wandb.project == "train"
        with pytest.raises(UserError):
            load_config("seed=${nowhere}")

        assert compose("app") == {"name": "mine", "time": "never"}
        assert (JobRuntime().get("name"), str(version.getbase())) == ("mine", "1.2")
