"""Messages written by the official classes, and recordings made by real Unity builds."""

import hashlib
import json
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from uuid import UUID

import grpc
import numpy as np
import pytest
from google.protobuf.json_format import MessageToDict

from research import UserError
from research.backends.shared.engines.link import free_port
from research.backends.unity.behaviour import Behaviour, action_sizes
from research.backends.unity.channels import Channels
from research.backends.unity.schema import METHOD, wire
from tests.harness import envs_of
from tests.reference import engine_records, reference_file

DEMOS = [
    "testhybridvis",
    "testdcvis",
    "ExpertGridWorld_first7",
    "test_first310",
    "ExpertHallway_first70",
    "ExpertBasic",
]
PARAMETERS_AT = 33


def golden():
    return {line["name"]: line for line in engine_records("unity_messages")}


def parsed(line):
    return wire.Message.FromString(bytes.fromhex(line["hex"]))


def as_dict(message):
    return MessageToDict(message, preserving_proto_field_name=True)


def forbidden(behaviour, entries):
    allowed = behaviour.allowed(entries)
    sizes = behaviour.layout.actions["discrete"].nvec
    masks = np.zeros((len(entries), sizes.sum()), bool) if allowed is None else ~allowed
    return [branch.tolist() for branch in np.split(masks, sizes.cumsum()[:-1], axis=1)]


def test_every_message_reads_as_its_json():
    for line in golden().values():
        assert as_dict(parsed(line)) == line["json"], line["name"]


def test_the_players_messages_decode_as_the_official_library_does():
    behaviours, compared = {}, 0
    for line in golden().values():
        if line["sender"] != "player" or not line.get("decoded"):
            continue
        output, channels = parsed(line).unity_output, Channels()
        entries = output.rl_output.agentInfos
        for parameters in output.rl_initialization_output.brain_parameters:
            behaviours[parameters.brain_name] = Behaviour(
                parameters, entries[parameters.brain_name].value[0], "3.0.0", True
            )
        channels.take_in(output.rl_output.side_channel)
        assert channels.take_statistics() == {
            name: values[0][0] for name, values in line["decoded"]["stats"].items()
        }
        for name, agent_groups in line["decoded"]["behaviors"].items():
            for kind, expected in agent_groups.items():
                own = [entry for entry in entries[name].value if entry.done == (kind == "terminal")]
                assert [entry.id for entry in own] == expected["ids"]
                for index, sensor in behaviours[name].sensors.items() if own else ():
                    values = sensor.values([entry.observations[index] for entry in own])
                    assert values == pytest.approx(np.array(expected["observations"][index]), abs=1e-6)
                    compared += 1
                if own and kind == "decision":
                    assert forbidden(behaviours[name], own) == expected["forbidden_per_branch"]
    assert compared == 10


def test_the_side_channels_frames_are_the_official_ones():
    line, channels = golden()["session_04_reset_with_side_channels"], Channels()
    engine = dict(line["decoded"]["engine"])
    channels.set_engine(resolution=(engine.pop("width"), engine.pop("height")), **engine)
    for name, value in line["decoded"]["parameters"].items():
        channels.set_parameter(name, value)
    assert channels.outgoing(0) == b64decode(line["json"]["unity_input"]["rl_input"]["side_channel"])
    assert channels.outgoing(0) == b""


def test_a_float_property_is_a_key_and_a_value_in_both_directions():
    sender, receiver = Channels(), Channels()
    sender.set_property("g", 1.5)
    channel = UUID("60ccf7d0-4f7e-11ea-b238-784f4387d1f7").bytes_le
    frame = sender.outgoing(0)
    assert frame == channel + bytes.fromhex("09000000 01000000 67 0000c03f")
    receiver.take_in(frame)
    assert receiver.properties == sender.properties == {"g": 1.5}


def test_the_golden_session_through_the_backend():
    lines = [line for name, line in golden().items() if name.startswith("session")]
    port = free_port(0)

    def player():
        with grpc.insecure_channel(
            f"127.0.0.1:{port}", [("grpc.initial_reconnect_backoff_ms", 100)]
        ) as channel:
            call = channel.unary_unary(METHOD, response_deserializer=wire.Message.FromString)
            return [call(bytes.fromhex(line["hex"]), timeout=60, wait_for_ready=True) for line in lines[::2]]

    with ThreadPoolExecutor() as pool:
        answers = pool.submit(player)
        with envs_of("env=unity", f"env.port={port}", "env.survey_steps=0") as envs:
            assert envs.reset().tolist() == [[0, 0.5], [1, -0.5]]
            # Two numbers, and then a score for each option. The masks forbid agent 0 its highest.
            actions = np.array([[0.5, -0.25, 0, 1, 0.5, 0, 1], [1, 0, 0, 1, 0, 0, 1]], np.float32)
            observations, rewards, dones, infos = envs.step(actions)
            assert (observations.tolist(), rewards.tolist()) == ([[0, 0], [1.5, -0.25]], [1.5, 0.375])
            assert (infos[0]["terminal_observation"].tolist(), infos[0]["TimeLimit.truncated"]) == (
                [9, 9],
                False,
            )
            _, rewards, dones, infos = envs.step(np.zeros_like(actions))
            assert (dones.tolist(), infos[0]["active"], infos[1]["TimeLimit.truncated"]) == (
                [False, True],
                False,
                True,
            )
            with pytest.raises(UserError, match=r"Watcher\?team=1 came after the survey"):
                envs.step(actions)
    ours, official = answers.result(), [parsed(line) for line in lines[1::2]]
    ours[0].unity_input.rl_initialization_input.MergeFrom(
        wire.InitInput(seed=7, capabilities={"trainingAnalytics": True})
    )
    ours[1].unity_input.rl_input.side_channel = official[1].unity_input.rl_input.side_channel
    assert ours == official


def delimited(data, start):
    while start < len(data):
        length = shift = 0
        while data[start] & 0x80:
            length, shift, start = length | (data[start] & 0x7F) << shift, shift + 7, start + 1
        length, start = length | data[start] << shift, start + 1
        yield data[start : start + length]
        start += length


def fields(data):
    """The messages in a record's fields 1 and 2."""
    found, start = {}, 0
    while start < len(data):
        found[data[start] >> 3] = payload = next(delimited(data, start + 1))
        start += 1 + max(1, -(-len(payload).bit_length() // 7)) + len(payload)
    return found


@pytest.mark.parametrize("name", DEMOS)
def test_a_recording_decodes_as_the_official_library_does(name):
    expected = json.loads(reference_file(f"engines/unity_demos/{name}.expected.json").read_text())
    messages = delimited(reference_file(f"engines/unity_demos/{name}.demo").read_bytes(), PARAMETERS_AT)
    parameters = wire.BrainParameters.FromString(next(messages))
    records = [fields(record) for record in islice(messages, expected["meta"]["number_steps"])]
    entries = [wire.AgentInfo.FromString(record[1]) for record in records]
    assert action_sizes(parameters) == (expected["continuous_size"], expected["discrete_branches"])
    behaviour = Behaviour(parameters, entries[0], "", True)
    behaviour.n_rows = 1
    behaviour.forget()
    sensors = behaviour.sensors
    assert [list(sensor.shape) for sensor in sensors.values()] == [
        own["shape"] for own in expected["observations"] if own["shape"] != [0]
    ]
    for sensor in sensors.values():
        assert len(sensor.shape) < 3 or (sensor.space.dtype, sensor.space.shape[2]) == (np.uint8, 3)

    for record, entry, wanted in zip(records, entries, expected["records"], strict=True):
        report = behaviour.take([entry])
        assert (entry.id, report.rewards[0], report.ended[0], report.timed_out[0]) == tuple(
            wanted[key] for key in ("id", "reward", "done", "interrupted")
        )
        assert as_dict(wire.AgentAction.FromString(record.get(2, b""))) == wanted["action"]
        if "forbidden_per_branch" in wanted:
            assert [branch[0] for branch in forbidden(behaviour, [entry])] == wanted["forbidden_per_branch"]
        for index, sensor in sensors.items():
            values = sensor.values([entry.observations[index]])
            assert values.sum(dtype=float) == pytest.approx(wanted["obs_sums"][index], abs=2e-3)
            if "obs_sha256" in wanted:
                assert hashlib.sha256(values.tobytes()).hexdigest() == wanted["obs_sha256"][index]
