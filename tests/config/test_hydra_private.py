"""Each of Hydra's private names that the project uses, so that an upgrade which changes one fails here."""

import re

import pytest
from hydra import compose, initialize_config_dir, version
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.utils import JobReturn, JobRuntime, JobStatus
from hydra.types import RunMode
from omegaconf import OmegaConf

from research import UserError, load_config
from research.config.hydra_private import (
    Callbacks,
    FileConfigSource,
    error_of,
    get_overrides_dirname,
    own_hydra,
)
from tests.harness import ROOT, USER_CONF


def test_no_other_module_imports_one():
    private = re.compile(r"^\s*(from|import) (hydra|omegaconf)\S*(\._| import .*\b_)", re.MULTILINE)
    users = [
        path.name for path in (ROOT / "research").rglob("*.py") if private.search(path.read_text("utf-8"))
    ]
    assert users == ["hydra_private.py"]


def test_callbacks_are_built_from_a_config_and_called(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(USER_CONF)
    cfg = OmegaConf.create({"hydra": {"callbacks": {"log": {"_target_": "hooks.Log", "file": "calls"}}}})
    callbacks = Callbacks(cfg)
    callbacks.callbacks.append(callbacks.callbacks[0])
    callbacks.on_multirun_start(config=cfg)
    assert (tmp_path / "calls").read_text().split() == ['["multirun_start"]'] * 2


def test_a_file_source_lists_its_folder():
    source = FileConfigSource("test", str(USER_CONF))
    assert (source.path, source.is_group("env"), source.is_config("env/counter")) == (
        str(USER_CONF),
        True,
        True,
    )
    assert "counter" in source.list("env", None)


def test_a_jobs_error_is_read_without_a_word(capsys):
    job, error = JobReturn(status=JobStatus.FAILED), ValueError()
    job.return_value = error
    assert error_of(job) is error
    job.status = JobStatus.COMPLETED
    assert error_of(job) is None
    assert not capsys.readouterr().err


def test_the_name_made_of_overrides():
    overrides = OverridesParser.create().parse_overrides(["c=3", "b=2", "a=1"])
    assert get_overrides_dirname(overrides, exclude_keys=["b"], item_sep="+", kv_sep="-") == "a-1+c-3"


def test_an_own_hydra_searches_its_main_folder_first(tmp_path):
    for folder, names in (("main", ["both"]), ("further", ["both", "only"])):
        (tmp_path / folder).mkdir()
        for name in names:
            (tmp_path / folder / f"{name}.yaml").write_text(f"origin: {folder}")
    with own_hydra(str(tmp_path / "main"), [str(tmp_path / "further")]) as hydra:
        assert [hydra.compose_config(name, [], RunMode.RUN).origin for name in ("both", "only")] == [
            "main",
            "further",
        ]


def test_load_config_leaves_no_hydra_behind():
    load_config()
    assert not (GlobalHydra.instance().is_initialized() or HydraConfig.initialized())
    assert not OmegaConf.has_resolver("hydra")


def test_load_config_leaves_the_callers_own_hydra_as_it_was(tmp_path):
    (tmp_path / "app.yaml").write_text("name: ${hydra:job.name}\ntime: ${now:any}\n")
    # The outer one only undoes what this test does.
    with own_hydra(str(tmp_path), []):
        GlobalHydra.instance().clear()
        initialize_config_dir(str(tmp_path), job_name="mine", version_base="1.2")
        OmegaConf.register_new_resolver("now", lambda _: "never", replace=True)
        HydraConfig.instance().set_config(compose("app", return_hydra_config=True))

        assert load_config("logger.wandb.project=${hydra:job.name}").logger.wandb.project == "train"
        with pytest.raises(UserError):
            load_config("seed=${nowhere}")

        assert compose("app") == {"name": "mine", "time": "never"}
        assert (JobRuntime().get("name"), str(version.getbase())) == ("mine", "1.2")
