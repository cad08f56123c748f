"""The messages of the ML-Agents protocol. Field names are Unity's; only numbers and types travel."""

from research.backends.shared.engines.protos import compile_schema

METHOD = "/communicator_objects.UnityToExternalProto/Exchange"
CARRY_ON = 200
CLOSING = 400
PNG = 1

wire = compile_schema(
    "game_rl_lab.unity",
    {
        "Message": "1 header Header; 2 unity_output Output; 3 unity_input Input",
        "Header": "1 status int32; 2 message string",
        "Output": "1 rl_output RLOutput; 2 rl_initialization_output InitOutput",
        "Input": "1 rl_input RLInput; 2 rl_initialization_input InitInput",
        "InitOutput": """1 name string; 2 communication_version string; 3 log_path string;
            5 brain_parameters BrainParameters[]; 7 package_version string; 8 capabilities Capabilities""",
        "InitInput": """1 seed int32; 2 communication_version string; 3 package_version string;
            4 capabilities Capabilities; 5 num_areas int32""",
        "Capabilities": """1 baseRLCapabilities bool; 2 concatenatedPngObservations bool;
            3 compressedChannelMapping bool; 4 hybridActions bool; 5 trainingAnalytics bool;
            6 variableLengthObservation bool; 7 multiAgentGroups bool""",
        "BrainParameters": """3 vector_action_size_deprecated int32[];
            5 vector_action_descriptions_deprecated string[]; 6 vector_action_space_type_deprecated SpaceType;
            7 brain_name string; 8 is_training bool; 9 action_spec ActionSpec""",
        "ActionSpec": """1 num_continuous_actions int32; 2 num_discrete_actions int32;
            3 discrete_branch_sizes int32[]; 4 action_descriptions string[]""",
        "RLOutput": "2 agentInfos string->AgentInfoList; 3 side_channel bytes",
        "AgentInfoList": "1 value AgentInfo[]",
        "AgentInfo": """7 reward float; 8 done bool; 9 max_step_reached bool; 10 id int32;
            11 action_mask bool[]; 13 observations Observation[]; 14 group_id int32; 15 group_reward float""",
        "Observation": """1 shape int32[]; 2 compression_type Compression; 3 compressed_data bytes|data;
            4 float_data FloatData|data; 5 compressed_channel_mapping int32[]; 6 dimension_properties int32[];
            7 observation_type ObservationType; 8 name string""",
        "FloatData": "1 data float[]",
        "RLInput": "1 agent_actions string->AgentActionList; 4 command Command; 5 side_channel bytes",
        "AgentActionList": "1 value AgentAction[]",
        "AgentAction": """1 vector_actions_deprecated float[]; 4 value float; 6 continuous_actions float[];
            7 discrete_actions int32[]""",
        "DemoMeta": "3 number_steps int32",
        "DemoRecord": "1 agent_info AgentInfo; 2 action_info AgentAction",
    },
    {
        "Command": "STEP RESET QUIT",
        "Compression": "NONE PNG",
        "ObservationType": "DEFAULT GOAL_SIGNAL",
        "SpaceType": "discrete continuous",
    },
)
