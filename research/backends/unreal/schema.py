"""The messages of Schola's two generations. Field names are Schola's; only numbers and types travel."""

from research.backends.shared.engines.protos import compile_schema

SERVICE = "/Schola.GymService/"
START = "StartGymConnector"
DEFINITION = "RequestTrainingDefinition"
UPDATE = "UpdateState"
INITIAL = "RequestInitialTrainingState"
# An agent's status in generation 1.
RUNNING = 0
TRUNCATED = 1

_SHARED = {
    "StartRequest": "1 autoreset_type AutoReset",
    "TrainingDefinition": "1 environment_definitions EnvironmentDefinition[]",
    "Bounds": "1 low float; 2 high float",
    "TrainingState": "1 environment_states EnvironmentState[]",
}
_STATUS = {"CommunicatorStatus": "GOOD ERROR CLOSED"}

first = compile_schema(
    "game_rl_lab.schola1",
    {
        **_SHARED,
        "EnvironmentDefinition": "1 agent_definitions int32->AgentDefinition",
        "AgentDefinition": """1 name string; 2 obs_space DictSpace; 4 action_space DictSpace;
            6 normalize_obs bool; 7 normalize_actions bool""",
        "DictSpace": "1 values Space[]; 2 labels string[]",
        "Space": """1 box_space BoxSpace|kind; 2 discrete_space DiscreteSpace|kind;
            3 binary_space BinarySpace|kind""",
        "BoxSpace": "1 dimensions Bounds[]; 2 shape_dimensions int32[]",
        "DiscreteSpace": "1 high int32[]",
        "BinarySpace": "1 shape int32",
        "DictPoint": "1 values Point[]",
        "Point": """1 box_point BoxPoint|kind; 2 discrete_point DiscretePoint|kind;
            3 binary_point BinaryPoint|kind""",
        "BoxPoint": "1 values float[]",
        "DiscretePoint": "1 values int32[]",
        "BinaryPoint": "1 values bool[]",
        "TrainingStateUpdate": "1 updates int32->EnvironmentUpdate; 2 status CommunicatorStatus",
        "EnvironmentUpdate": "1 reset EnvironmentReset|kind; 2 step EnvironmentStep|kind",
        "EnvironmentReset": "1 seed int32|maybe_seed; 2 options string->string",
        "EnvironmentStep": "1 updates int32->AgentUpdate",
        "AgentUpdate": "1 actions DictPoint",
        "EnvironmentState": "1 agent_states int32->AgentState",
        "AgentState": "1 observations DictPoint; 2 reward float; 3 status AgentStatus; 4 info string->string",
        "InitialTrainingState": "1 environment_states int32->InitialEnvironmentState",
        "InitialEnvironmentState": "1 agent_states int32->InitialAgentState",
        "InitialAgentState": "1 observations DictPoint; 4 info string->string",
    },
    {**_STATUS, "AutoReset": "SAMESTEP NEXTSTEP DISABLED", "AgentStatus": "RUNNING TRUNCATED COMPLETED"},
)

second = compile_schema(
    "game_rl_lab.schola2",
    {
        **_SHARED,
        "EnvironmentDefinition": "1 agent_definitions string->AgentDefinition",
        "AgentDefinition": "1 obs_space Space; 2 action_space Space; 3 agent_type string",
        "Space": """1 box_space BoxSpace|kind; 2 discrete_space DiscreteSpace|kind;
            3 multi_discrete_space MultiDiscreteSpace|kind; 4 multi_binary_space MultiBinarySpace|kind;
            5 dict_space DictSpace|kind""",
        "BoxSpace": "1 dimensions Bounds[]; 2 shape_dimensions int32[]; 3 dtype DType",
        "DiscreteSpace": "1 high int32",
        "MultiDiscreteSpace": "1 high int32[]",
        "MultiBinarySpace": "1 shape int32",
        "DictSpace": "1 spaces string->Space",
        "Point": """1 box_point BoxPoint|kind; 2 discrete_point DiscretePoint|kind;
            3 multi_discrete_point MultiDiscretePoint|kind; 4 multi_binary_point MultiBinaryPoint|kind;
            5 dict_point DictPoint|kind""",
        "BoxPoint": "1 values float[]; 2 dtype DType; 3 shape int32[]",
        "DiscretePoint": "1 value int32",
        "MultiDiscretePoint": "1 values int32[]",
        "MultiBinaryPoint": "1 values bool[]",
        "DictPoint": "1 values string->Point",
        "StateUpdate": "1 reset Reset|kind; 2 step Step|kind; 3 status CommunicatorStatus",
        "Reset": "1 environments int32->EnvironmentSettings",
        "EnvironmentSettings": "1 seed int32|maybe_seed; 2 options string->string",
        "Step": "1 environments EnvironmentStep[]",
        "EnvironmentStep": "1 updates string->Point",
        "State": "1 training_state TrainingState; 2 initial_state InitialState",
        "EnvironmentState": "1 agent_states string->AgentState",
        "AgentState": """1 observations Point; 2 reward float; 3 terminated bool; 4 truncated bool;
            5 info string->string""",
        "InitialState": "1 environment_states int32->InitialEnvironmentState",
        "InitialEnvironmentState": "1 agent_states string->InitialAgentState",
        "InitialAgentState": "1 observations Point; 4 info string->string",
    },
    {
        **_STATUS,
        "AutoReset": "SAME_STEP NEXT_STEP DISABLED",
        "DType": "FLOAT32 UINT8 UINT16 UINT32 UINT64 INT8 INT16 INT32 INT64 FLOAT16 FLOAT64 BOOL",
    },
)

# Just enough of a definition to reach its agents' ids, which are numbers in generation 1 and text in 2.
outline = compile_schema(
    "game_rl_lab.schola",
    {"Definition": "1 environments Environment[]", "Environment": "1 agents bytes[]"},
    {},
)
