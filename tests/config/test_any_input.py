"""Any command line or experiment file either composes, or is refused briefly with a `UserError`."""

from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from research import UserError, load_config
from research.config.environment import plain_values
from research.config.folders import LIST_GROUPS, SINGLE_GROUPS, Folders, built_in_values
from research.config.parse import parse_config
from research.config.values import leaves
from research.sweeps.sweep import expand

HEADER = "# @package _global_\n"
GROUPS = (*SINGLE_GROUPS, *LIST_GROUPS, "experiment", "search", "hydra/launcher", "hydra/job_logging")
CHOICES = [(group, name) for group in GROUPS for name in Folders().choices(group)]
OPTIONS = [
    *(key for key, _ in leaves(built_in_values("config"))),
    *(
        f"env.{name}"
        for name in ("name", "problem", "width", "weights", "id", "kwargs", "kwargs.a", "wrappers")
    ),
    *(f"algo.{name}" for name in ("name", "gamma", "learning_rate", "learning_rate.end", "n_steps")),
    *("policy.net_arch", "policy.net_arch.0", "vec.n_envs", "vec.name", "env.project", "output_dirs"),
    *("wrappers.crop", "wrappers.crop.size", "wrappers.crop.name", "logger.wandb", "logger.wandb.tags"),
    *(f"{section}._target_" for section in ("env", "algo", "policy", "wrappers.own", "callbacks.own")),
]
HYDRA_KEYS = [
    *(
        "hydra",
        "hydra.job",
        "hydra.run",
        "hydra.runtime",
        "hydra.overrides",
        "hydra.sweeper",
        "hydra.launcher",
    ),
    *("hydra.run.dir", "hydra.sweep.dir", "hydra.sweep.subdir", "hydra.mode", "hydra.searchpath"),
    *("hydra.job.env_set", "hydra.job.env_copy", "hydra.job.name", "hydra.sweeper.params", "hydra.callbacks"),
    *("hydra.runtime.choices", "hydra.runtime.output_dir", "hydra.overrides.task", "hydra.job.config"),
]
WORDS = [
    *(
        "0",
        "1",
        "-1",
        "2024",
        "1e6",
        "1e999",
        "0.5",
        "nan",
        ".inf",
        "007",
        "0x",
        "9" * 400,
        "true",
        "null",
        "no",
    ),
    *(
        "größe",
        "~draft",
        "???",
        "",
        " ",
        "a b",
        "a" * 300,
        "_self_",
        "_global_",
        "mine",
        "config",
        "\0",
        "\ud800",
    ),
    *(
        "ppo",
        "crop",
        "gymnasium",
        "builtins.dict",
        "builtins.len",
        "math.pi",
        "os.",
        ".x",
        "a:b",
        "2024-13-45",
    ),
    *(
        "${seed}",
        "${env}",
        "${.}",
        "${..a}",
        "${hydra}",
        "${hydra:mode}",
        "${hydra:runtime}",
        "${hydra:job.num}",
    ),
    *("${hydra:runtime.output_dir}/x", "${now:%Y}", "${oc.env:ABSENT}", "${oc.decode:'[1]'}", "${", r"\${a}"),
]

words = st.sampled_from(WORDS)
noise = st.text("a1é ,.:=+~@/\\'\"[]{}()$*&!|>#%?-_\t\n", max_size=8)
keys = st.sampled_from(OPTIONS) | st.sampled_from([*GROUPS, "train", "eval", "defaults", *HYDRA_KEYS])
names = st.sampled_from(["a", "name", "_target_", "start", "pi", "crop"]) | words


def nested(inner):
    items = st.lists(inner, max_size=3).map(",".join)
    pairs = st.lists(st.builds("{}: {}".format, names, inner), max_size=2).map(",".join)
    return items.map("[{}]".format) | pairs.map("{{{}}}".format)


values = st.recursive(words | words.map("'{}'".format) | noise, nested, max_leaves=4)
functions = st.sampled_from(["", "range", "choice", "glob", "int", "sort", "shuffle", "interval"])
sweeps = st.builds(
    lambda name, items: f"{name}({items})" if name else items,
    functions,
    st.lists(values, min_size=1, max_size=3).map(",".join),
)
# Most of the others are refused early, so these carry a value of the wrong type all the way.
shapes = st.sampled_from(["5", "null", "[1]", "[[a]]", "{a: 1}", "{1: {a: 1}}", "text", "''", "${train}"])
overrides = st.one_of(
    st.builds("{}={}".format, keys, shapes | words),
    st.sampled_from(CHOICES).map("=".join),
    st.builds("{}={}".format, keys, values),
    st.builds("{}{}={}".format, st.sampled_from(["+", "++", "~"]), keys | words, values),
    st.builds("{}{}{}={}".format, keys, st.sampled_from(".@/"), names, values | sweeps),
    keys.map("~{}".format),
    noise,
)
yaml_values = st.builds(
    "{}{}".format,
    st.sampled_from(["", "", "", "", "", "", "&x ", "!!int ", "!!bool ", "!!set ", "!!binary ", "!own "]),
    values | st.sampled_from(["*x", "{<<: *x}", "[*x, *x]"]),
)
yaml_lines = st.builds(
    lambda key, value: (
        "".join(f"\n{'  ' * depth}{name}:" for depth, name in enumerate(key.split("."))) + f" {value}"
    ),
    st.one_of(keys, keys, words),
    st.one_of(shapes, words, yaml_values),
)
defaults = st.one_of(
    st.sampled_from(CHOICES).map(lambda choice: "override /{}: {}".format(*choice)),
    st.builds(
        "{}{}: {}".format,
        st.sampled_from(["/", "override /", "optional ", ""]),
        st.sampled_from(GROUPS),
        values,
    ),
    st.sampled_from(["cartpole", "_self_", "/config", "../env/duel", "cartpole@env"]) | yaml_values,
)
files = st.builds(
    lambda header, entries, lines: (
        header + "".join(["defaults:"] * bool(entries) + [f"\n  - {entry}" for entry in entries] + lines)
    ),
    st.sampled_from([HEADER, HEADER, HEADER, ""]) | (keys | words).map("# @package {}\n".format),
    st.just([]) | st.lists(defaults, max_size=2),
    st.lists(yaml_lines, max_size=2),
)
quick = settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])


def composes_or_is_refused(*lines, config_dir=None):
    try:
        cfg = load_config(*lines, config_dir=config_dir)
    except UserError as error:
        assert 1 <= len(str(error).splitlines()) <= 2
        return
    # It can be stored, and means the same when it is read back.
    stored = yaml.safe_dump({"from_env": {}} | plain_values(cfg))
    assert yaml.safe_dump(parse_config(yaml.safe_load(stored)).values) == stored


def experiment(text, name="mine"):
    path = Path("conf", "experiment", f"{name}.yaml")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode("utf-8", "surrogatepass"))


@quick
@given(st.lists(overrides, min_size=1, max_size=3))
def test_any_command_line(lines):
    composes_or_is_refused(*lines)


@quick
@given(files)
def test_any_experiment_file(text):
    experiment(text)
    composes_or_is_refused("+experiment=mine", config_dir="conf")


@settings(quick, max_examples=20)
@given(keys, sweeps)
def test_any_sweep(key, sweep):
    with suppress(UserError):
        assert all(expand([f"{key}={sweep}"], Folders()))


def multiplying(first, repeat):
    lines = [
        f"a0: {first}",
        *(f"a{n}: {repeat.replace('N', str(n - 1)).replace('M', str(n))}" for n in range(1, 30)),
    ]
    return HEADER + "env:\n  kwargs:\n" + "".join(f"    {line}\n" for line in lines)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (multiplying("&a0 [1, 1]", "&aM [*aN, *aN, *aN]"), "mine.yaml is over the limit"),
        (multiplying("&a0 {x: 1}", "&aM {<<: [*aN, *aN, *aN]}"), "mine.yaml is over the limit"),
        (multiplying("x", "${.aN}${env.kwargs.aN}"), r"env.kwargs.a\d+: .* over the limit"),
        (multiplying("x", "['${..aN}', '${oc.select:env.kwargs.aN}']"), "over the limit"),
        (HEADER + f"a: {'x' * 300_000}\nb: {'${a}' * 5}", "over the limit"),
        (HEADER + "env: &x {kwargs: *x}", "mine.yaml is over the limit"),
        (HEADER + "seed: " + "[" * 100_000, "mine.yaml.*(over the limit|nesting depth)"),
        (HEADER + "seed: " + "[" * 40 + "]" * 40, "mine.yaml is over the limit"),
        (HEADER + "seed: '" + "${a." * 2000 + "}" * 2000 + "'", "mine.yaml is over the limit"),
        (HEADER + "#" * 1_000_000, "mine.yaml is over the limit"),
        (HEADER + "seed: ${eval.seed}\neval: {seed: '${seed}'}", "seed: Recursive"),
        (HEADER + "a: ['${b}']\nb: ['${a}']", "refer to each other|Recursi"),
        (HEADER + "defaults: cartpole", "experiment/mine.*defaults must be a list"),
        (HEADER + "defaults: [{env: duel, algo: ppo}]", "experiment/mine: Too many keys"),
        (HEADER + "defaults: [mine]", "refer to each other"),
        (HEADER + "defaults: [back]", "refer to each other"),
        (HEADER + "defaults: [cartpol]", "no config file experiment/cartpol. Did you mean cartpole"),
        (HEADER + "defaults: [/config]", "appears more than once"),
        ("- a\n- b\n", "mine.yaml holds a list"),
        (HEADER + "seed 5\n", "seed 5 is not an option"),
        (HEADER + "seed: 1\nseed: 2\n", "mine.yaml, line 3 .* duplicate key seed"),
        (HEADER + "seed: !!python/name:os.getcwd\n", "mine.yaml, line 2 is not valid YAML"),
        ((HEADER + "seed: 1").encode("utf-16"), "mine.yaml is not UTF-8"),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) else "bytes",
)
def test_a_file_is_refused_with_its_cause(text, expected):
    experiment(HEADER + "defaults: [mine]", "back")
    experiment(text)
    with pytest.raises(UserError, match=expected) as refusal:
        load_config("+experiment=mine", config_dir="conf")
    assert len(str(refusal.value).splitlines()) == 1


def test_files_that_multiply_each_other_are_refused():
    for number in range(20):
        experiment(f"{HEADER}defaults: [f{number + 1}@a, f{number + 1}@b]", f"f{number}")
    experiment(HEADER, "f20")
    with pytest.raises(UserError, match="over the limit"):
        load_config("+experiment=f0", config_dir="conf")


def test_aliases_within_the_limits_work():
    experiment(
        HEADER + "defaults: [cartpole, _self_]\nenv:\n  kwargs: {a: &a {x: 1}, b: {<<: *a, y: 2}, c: *a}"
    )
    kwargs = load_config("+experiment=mine", config_dir="conf").env.kwargs
    assert kwargs == {"a": {"x": 1}, "b": {"x": 1, "y": 2}, "c": {"x": 1}}


@pytest.mark.parametrize(
    "line", ["seed=shuffle(range(1000000000000))", "seed=range(0,1,0)", "seed=" + "[" * 99]
)
def test_an_endless_override_is_refused(line):
    with pytest.raises(UserError, match="more than"):
        expand([line], Folders())


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("hydra.job.env_copy=[NO_SUCH_VARIABLE]", "NO_SUCH_VARIABLE"),
        ("~policy.net_arch.0", "Hydra refuses"),
        ("hydra.runtime.choices.env=[1]", "filled in by Hydra"),
        ("env._target_=builtins.dict", "does not tell its arguments"),
        ("env={width:5}", "one by one"),
        ("callbacks.own={_target_:json.dumps,1:2}", "callbacks.own.1 cannot be the name"),
        ("a:b=\n\n", "cannot be read"),
        ("+env.größe=3", "set it in a file"),
        ("env.kwargs={a:größe}", "in quotes"),
        (r"eval.opponent=C:\Program Files (x86)\run", "in quotes"),
        ("hydra.run.dir=a\0b", "no path can have"),
    ],
)
def test_an_override_is_refused_with_its_cause(line, expected):
    with pytest.raises(UserError, match=expected) as refusal:
        load_config("policy=mlagents", line)
    assert len(str(refusal.value).splitlines()) == 1
