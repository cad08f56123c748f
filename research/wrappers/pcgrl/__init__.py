"""The wrappers that read PCGRL's maps and statistics.

They are written with the public names of `research.wrappers` and `research.pcgrl`, and with those below.
"""

from research.compute.kernels import copy_bytes, fill_bytes, inlined_kernel, lean_kernel, specialise
from research.compute.random_generators import restart
from research.compute.thread_pool import ThreadPool
from research.core.contract import SlotWork, Stage
from research.pcgrl import planes
from research.pcgrl.batch import LevelBatch, teacher_advice
from research.pcgrl.level_files.reading import read_folder
from research.pcgrl.likeness import LONGEST_SIGNATURE, packed, signature_distances
from research.pcgrl.queue_search import distances_from, survey
from research.pcgrl.rehearsal import SLOTS, faults_explained
from research.pcgrl.representations import Cellular, Repairs
from research.pcgrl.routes import MOVES_UNIT
from research.pcgrl.rules import FREE, MAX_SIDE, Rules, changes_allowed
from research.pcgrl.scoring import workspace_of
from research.pcgrl.solvers.search import STEP_X, STEP_Y
from research.pcgrl.starts import numbers_needed, with_patches
from research.pcgrl.targets import StaticTargets, Targets

__all__ = [
    "FREE",
    "LONGEST_SIGNATURE",
    "MAX_SIDE",
    "MOVES_UNIT",
    "SLOTS",
    "STEP_X",
    "STEP_Y",
    "Cellular",
    "LevelBatch",
    "Repairs",
    "Rules",
    "SlotWork",
    "Stage",
    "StaticTargets",
    "Targets",
    "ThreadPool",
    "changes_allowed",
    "copy_bytes",
    "distances_from",
    "faults_explained",
    "fill_bytes",
    "inlined_kernel",
    "lean_kernel",
    "numbers_needed",
    "packed",
    "planes",
    "read_folder",
    "restart",
    "signature_distances",
    "specialise",
    "survey",
    "teacher_advice",
    "with_patches",
    "workspace_of",
]
