"""Verifies a finished plan from its steps and offsets alone, sharing no logic with the planner.

It knows nothing of lifetimes. It plays the steps on a model of the arena that records which bytes
of which tensor are intact where, and fails when a step reads any that are not. Views are believed
only once their addresses are shown to be those that the op would have copied from.
"""

from runner.planner.checker.failures import Failure, PlanError
from runner.planner.checker.replay import check_plan

__all__ = ["Failure", "PlanError", "check_plan"]
