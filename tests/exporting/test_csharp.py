"""The exported class, compiled and run by real Mono."""

import re
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch.nn import functional

from research import load_run
from research.exporting import operations
from research.exporting.csharp import translation as csharp
from research.exporting.csharp.script import class_name
from research.exporting.gdscript import translation as gdscript
from research.exporting.program import Each, Program
from tests.exporting.languages import printed_by_csharp, require_mono, returned_by_gdscript
from tests.exporting.test_export import ON_POLICY, OWN, PENDULUM, engine_run
from tests.harness import ROOT, USER_CONF, command, failure, train

# The members of ML-Agents that the guide's agent uses.
ML_AGENTS = """
namespace Unity.MLAgents.Actuators {
    public struct ActionSegment<T> { public T[] Array; public int Offset; }
    public struct ActionBuffers { public ActionSegment<float> ContinuousActions; public ActionSegment<int> DiscreteActions; }
}
namespace Unity.MLAgents {
    public class Agent {
        public float[] Seen;
        public System.Collections.ObjectModel.ReadOnlyCollection<float> GetObservations() => System.Array.AsReadOnly(Seen);
        public virtual void OnEpisodeBegin() { }
        public virtual void Heuristic(in Actuators.ActionBuffers actionsOut) { }
    }
}
"""  # noqa: E501


@pytest.fixture
def mono():
    return require_mono()


class EveryFormula(torch.nn.Module):
    def forward(self, a, b):
        above, positive = a > b, a.abs() + 0.5
        of_one = (torch.cos, torch.exp, torch.expm1, torch.floor, torch.neg, torch.relu, torch.round)
        of_one += (torch.sigmoid, torch.sign, torch.sin, torch.tanh, functional.leaky_relu)
        of_positive = (torch.log, torch.log1p, torch.reciprocal, torch.rsqrt, torch.sqrt)
        of_two = (torch.eq, torch.ge, torch.le, torch.lt, torch.ne, torch.maximum, torch.minimum, torch.mul)
        of_two += (torch.logical_and, torch.logical_or)
        return (
            *(function(a) for function in of_one),
            *(function(positive) for function in of_positive),
            *(function(a, b) for function in of_two),
            *(torch.add(a, b, alpha=2), torch.sub(a, b, alpha=-3), b / positive, positive**1.5, a.long()),
            *(~above, above & (a < 2), a.logical_not(), torch.where(above, a, -b), (1000 * a).tanh()),
            *(a.clamp(min=-1), a.clamp(-2, 1), functional.hardtanh(a), torch.ops.aten.elu(a, 2, 3, 0.5)),
        )


@pytest.mark.external
def test_every_formula_gives_torchs_numbers_in_both_languages(godot, mono):
    given = {"a": [-2.7, -0.4, 0.0, 0.0, 0.6, 1.2, 3.0], "b": [0.0, 1.0, 0.0, -1.0, 0.6, -2.0, 3.0]}
    examples = {name: torch.tensor(values, dtype=torch.float64) for name, values in given.items()}
    program = Program(EveryFormula(), examples)
    steps = program.steps_for(*program.results)
    wanted = torch.stack([result.double() for result in EveryFormula()(**examples)]).numpy()
    used = {step.formula for step in steps if isinstance(step, Each)}
    unused = {name for name, formula in operations.FORMULAS.items() if formula not in used}
    assert unused <= operations.RANDOM | {"erf", "elu"}

    translation = csharp.Translation()
    lines = [line for step in steps for line in translation.lines(step)]
    statements = [
        *(f"double[] {name} = {{ {str(values)[1:-1]} }};" for name, values in given.items()),
        *(text.replace("readonly ", "") for text in translation.definitions()),
        *lines,
        *(f'Console.WriteLine(string.Join(" ", {name}));' for name in program.results),
    ]
    assert np.loadtxt(printed_by_csharp("\n".join(statements))) == pytest.approx(wanted)

    translation = gdscript.Translation()
    lines = [line for statement in translation.statements(program, *program.results) for line in statement]
    body = "".join(f"\t{line}\n" for line in [*lines, f"return [{', '.join(program.results)}]"])
    function = f"static func all(a: PackedFloat64Array, b: PackedFloat64Array):\n{body}"
    Path("all.gd").write_text(function + translation.definitions())
    asking = [f"return load('res://all.gd').all({given['a']}, {given['b']}).map(func(x): return Array(x))"]
    assert np.array(returned_by_gdscript(godot, asking, "all.gd")) == pytest.approx(wanted)


@pytest.mark.external
def test_the_guides_agent_plays_a_unity_run_as_the_policy_does(mono, tmp_path, capsys):
    run = engine_run(tmp_path, "unity", "unity_player", "--actions=hybrid --masks", "wrappers=[frame_stack]")
    command("export", f"run={run.path}", "target=csharp", "out=Policy.cs", "deterministic=true")
    assert "agreed with the policy on 256 made-up ones. That was under Mono" in capsys.readouterr().out
    (agent,) = re.findall(r"```csharp\n(.*?)```", (ROOT / "docs/unity.md").read_text(), re.DOTALL)
    # C# 7.0 has no `in` parameters.
    Path("Runner.cs").write_text((agent + ML_AGENTS).replace("(in ", "("))
    lines = printed_by_csharp(
        """
        var agent = new Runner();
        var actions = new Unity.MLAgents.Actuators.ActionBuffers();
        actions.ContinuousActions.Array = new float[2];
        actions.DiscreteActions.Array = new int[1];
        for (int step = 0; step < 6; step++) {
            if (step % 3 == 0) agent.OnEpisodeBegin();
            agent.Seen = new float[] { step, 1, -step, 2 };
            agent.Heuristic(actions);
            Console.WriteLine(string.Join(" ", actions.ContinuousActions.Array) + " " + actions.DiscreteActions.Array[0]);
        }
        var policy = new Policy();
        foreach (var mask in new[] { new[] { false, true, false }, new[] { false, false, true }, new bool[3], new bool[2] })
            try { policy.Act(new float[4], mask); Console.WriteLine(policy.Discrete[0]); }
            catch (ArgumentException error) { Console.WriteLine(error.Message); }
        try { policy.Act(new float[5]); } catch (ArgumentException error) { Console.WriteLine(error.Message); }
        """,  # noqa: E501
        "Policy.cs",
        "Runner.cs",
    )
    loaded, state = load_run(run.path), None
    for step, given in enumerate(np.loadtxt(lines[:6])):
        flat, state = loaded.predict(np.float32([step, 1, -step, 2]), state, np.array([step % 3 == 0]), True)
        assert given == pytest.approx([*flat[:2], flat[2:].argmax()], abs=1e-4)
    assert lines[6:] == [
        "1",
        "2",
        "The mask must leave a legal option in each choice.",
        "The policy takes a mask of 3 flags, and got 2.",
        "The policy takes 4 numbers, and got 5.",
    ]


@pytest.mark.external
def test_awkward_names_stay_text_and_wide_numbers_stay_whole(godot, mono, monkeypatch, capsys):
    monkeypatch.syspath_prepend(USER_CONF)
    shaped = import_module("shaped")
    hostile = 'a"\n#error\u2028#error */ {{ name }} {name} größe\\'
    seen = spaces.Dict({hostile: spaces.Box(0, 1, (2,), np.float64), "far": spaces.Discrete(3, start=2**30)})
    acts = spaces.Dict(
        aim=spaces.MultiDiscrete([[2, 3]], start=[[-4, 2**40]]),
        flags=spaces.MultiBinary(2),
        push=spaces.Box(-2, 2, (2,), np.float64),
        shift=spaces.Box(-2, 2, (), np.int8),
    )
    monkeypatch.setattr(shaped, "SHAPE", shaped.Shape(seen, acts))
    train(Path("run"), *OWN, "env=shaped", *ON_POLICY)
    command("export", "run=run", "target=gdscript")
    command("export", "run=run", "target=csharp", "out='2 größen.cs'")
    said = capsys.readouterr().out
    assert all(words in said for words in ("in Godot", "under Mono", "Its class is Policy2Größen."))
    text = Path("2 größen.cs").read_text("utf-8")
    assert '[0] to [1] "a"\\n#error\\u2028#error */ {{ name }} {name} größe\\": 2 numbers from 0' in text
    assert all(words in text for words in ("List<double> obs", "double[] Continuous", "long[] Discrete"))


@pytest.mark.external
def test_numbers_are_sampled_with_the_policys_spread_and_a_class_that_differs_is_not_written(
    mono, capsys, monkeypatch
):
    run = load_run(train(Path("run"), *PENDULUM, *ON_POLICY, "policy.log_std_init=-2").path)
    run.export("Policy.cs", target="csharp", deterministic=False)
    statements = """
        var policy = new Policy { Random = new Random(1) };
        for (int i = 0; i < 2000; i++) { policy.Act(new[] { 1f, 0f, 0f }); Console.WriteLine(policy.Continuous[0]); }
    """  # noqa: E501
    actions = np.loadtxt(printed_by_csharp(statements, "Policy.cs"))
    wanted, _ = run.predict(np.tile(np.float32([1, 0, 0]), (2000, 1)))
    assert (actions.mean(), actions.std()) == pytest.approx((wanted.mean(), wanted.std()), abs=0.02)

    for formula, words in (("-Tanh({self})", "differs from the policy's"), ("Tan h({self})", "error CS")):
        monkeypatch.setitem(operations.FORMULAS, "tanh", operations.Formula("tanh({self})", formula))
        assert words in failure(capsys, "export", "run=run", "target=csharp")
    assert not list(run.path.glob("*.cs"))
    monkeypatch.setenv("PATH", "")
    command("export", "run=run", "target=csharp")
    assert "was not checked, since Mono's mcs and mono are not in PATH" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("Policy.cs", "Policy"),
        ("policy-csharp.cs", "PolicyCsharp"),
        ("class.cs", "Class"),
        ("my goalie.v2.cs", "MyGoalieV2"),
        ("敵.cs", "敵"),
        ("Act.cs", "PolicyAct"),
        ("system.cs", "PolicySystem"),
        ("Network1.cs", "PolicyNetwork1"),
        ("7.cs", "Policy7"),
        ("😀².cs", "Policy"),
    ],
)
def test_a_class_is_named_after_its_file(file, name):
    assert class_name(Path(file)) == name
