"""Seeded faults in real studies: python -m benchmarks.faults [--runs 300] [--first 0] [--kind NAME]

Each run starts a coordinator and three agents, plants one fault at a seeded protocol step of one party, lets
the federation recover as an administrator would, and checks the study, the ledgers and the audit logs.
"""

from benchmarks.faults.kinds import KINDS
from benchmarks.faults.trial import Fault, Trial


def survive(folder, fault, patience=300):
    """Run one study through `fault`, and check it. Returns False if the fault's step never came."""
    with Trial(folder, fault, KINDS[fault.kind], patience) as trial:
        return trial.run()


__all__ = ["KINDS", "Fault", "survive"]
