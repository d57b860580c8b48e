"""One pair of real sites, at the default budget: every party's attempts in both modes."""

from dataclasses import dataclass

import numpy as np

from kinscore.score.pair import pair_costs
from kinscore.score.sample import embed, seeded_positions, unit_rows
from kinscore.settings import Settings
from kinscore.smpc.party import Role
from kinscore.study.local import prepare
from kinscore.transport.solve import solve
from studies.leakage import rebuild, views

KNOWN = 60


@dataclass(frozen=True)
class Finding:
    mode: str
    party: Role | None
    """None stands for the noised statistics alone."""
    masks: bool
    unaided: rebuild.Success
    with_known_rows: rebuild.Success


class Pair:
    """Every party is granted the frame, and rows of the other sites of the same data set."""

    def __init__(self, datasets, rows, others):
        self._settings = Settings(rows=rows, sample="real", seed=0)
        self._datasets = dict(zip((Role.A, Role.B), datasets, strict=True))
        self._sites = dict(zip((Role.A, Role.B), prepare(datasets, self._settings), strict=True))
        a, b = self._sites.values()
        self._frame, self._a, self._b = a.frame, a.sample, b.sample
        self._costs = pair_costs(a.summary, b.summary, a.frame.layout, self._settings)
        elsewhere = self._frame.standardise(np.concatenate([dataset.x for dataset in others]))
        self._elsewhere = np.random.default_rng(0).permutation(elsewhere)[: 3 * rows]
        self.transports = {}

    def statistics_alone(self):
        """Guess other sites' rows, moved to the target's noised mean."""
        found = self._success(Role.B, [self._by_statistics(Role.B)])
        return Finding("either", None, True, found, found)

    def findings(self, mode, masks=True):
        seen, transports = views.record(mode, self._a, self._b, self._costs, masks=masks)
        if masks:
            self.transports[mode] = transports
        for party, view in seen.items():
            target = Role.A if party is Role.B else Role.B
            unaided, aided = list(view.rows), []
            unaided += (rebuild.from_turned_rows(rows, unit_rows(self._elsewhere)) for rows in view.turned)
            for cosines in view.cosines:
                unaided.append(rebuild.from_similar_rows(cosines, unit_rows(self._elsewhere)))
                aided.append(rebuild.from_known_rows(cosines, self._a.unit[:KNOWN], self._b.unit[:KNOWN]))
                if party is Role.A:
                    unaided.append(rebuild.from_own_rows(cosines, self._a))
            unaided = unaided or [self._by_statistics(target)]
            yield Finding(
                mode, party, masks, self._success(target, unaided), self._success(target, unaided + aided)
            )

    def beyond_a_rotation(self):
        return views.beyond_a_rotation(self._b)

    def told_by_the_result(self, mode, trials):
        """How often the opened costs pick the right one of two candidates, when all other rows are known."""
        opened = self._figures(self.transports[mode])
        decoys, right = self._unsampled(Role.B), 0
        truth = np.abs(self._open_figures(self._b.unit, self._b.classes) - opened).sum()
        for row in range(trials):
            unit, classes = self._b.unit.copy(), self._b.classes.copy()
            unit[row], classes[row] = decoys[0][row], decoys[1][row]
            right += truth < np.abs(self._open_figures(unit, classes) - opened).sum()
        return right / trials

    def _open_figures(self, unit, classes):
        return self._figures(solve(self._a.unit @ unit.T, self._a.classes, classes, self._costs))

    @staticmethod
    def _figures(transports):
        return np.array([(transport.cost, transport.label_cost) for transport in transports])

    def _by_statistics(self, target):
        frame, rows = self._frame, self._elsewhere[: self._settings.rows]
        mean = (self._sites[target].columns.moments.mean - frame.centre) / frame.scale
        return unit_rows(rows - rows.mean(axis=0) + mean)

    def _unsampled(self, target):
        dataset = self._datasets[target]
        everyone = embed(next(dataset.batches()), self._frame)
        left_out = np.setdiff1d(np.arange(dataset.rows), seeded_positions(dataset, self._settings.rows, 0))
        left_out = np.random.default_rng(0).permutation(left_out)
        return everyone.unit[left_out], everyone.classes[left_out]

    def _success(self, target, attempts):
        """The best of the attempts, judged on the rows that are never given away."""
        members, others = self._sites[target].sample.unit[KNOWN:], self._unsampled(target)[0]
        return min((rebuild.success(x, members, others) for x in attempts), key=lambda found: found.distance)
