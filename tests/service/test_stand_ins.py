"""In a study on stand-ins, nothing that leaves a site depends on its rows but through the noised sums."""

from collections import Counter
from functools import partial
from types import SimpleNamespace

import numpy as np

from kinscore.privacy import noise
from kinscore.study import steps
from kinscore_site.spending.ledger import Amounts
from kinscore_site.study import profiles
from kinscore_wire.letters import keys
from kinscore_wire.pki.roster import Roster
from kinscore_wire.v1.letters_pb2 import Reply
from tests import tampering
from tests.federation import COORDINATOR, Federation

ROWS = 120


def write_site(path, seed, sick_share=0.4, gaps=0.1, shift=0.0):
    rng = np.random.default_rng(seed)
    sick = rng.random(ROWS) < sick_share
    age, pulse = rng.normal(55 + 8 * sick + shift, 6), rng.normal(75 + 10 * sick, 7)
    pulse = np.where(rng.random(ROWS) < gaps, "", pulse.round(1).astype(str))
    wards = rng.choice(["north", "south", "east"][: 3 if gaps < 0.5 else 1], ROWS)
    rows = zip(age.round(1).astype(str), pulse, wards, np.where(sick, "yes", "no"), strict=True)
    path.write_text("\n".join(["age,pulse,ward,sick", *map(",".join, rows), ""]))
    return path


def _watch(log, replayed):
    """Log all that this party sends, before any seal, and all that it asks of the sampler.

    With `replayed`, the sampler gives that log's values. Study keys, and so masks and shuffles, are the same
    in every run.
    """
    keys.secrets = SimpleNamespace(token_bytes=lambda size: b"k" * size)
    # A tenure is bound to the members' keys, which are new in every federation.
    Roster.digest_of = lambda self, names: "the circle"
    add_noise, seal = noise.add_noise, profiles.seal_columns
    recorded = replayed and (entry[1] for entry in tampering.loaded(replayed) if entry[0] == "drawn")
    note = partial(tampering.note, log)

    def sampling(sums, *terms):
        note("asked", sums.shape, *terms)
        drawn = next(recorded) if recorded else add_noise(sums, *terms)
        note("drawn", drawn)
        return drawn

    def writing(kind, content):
        if kind != "reply":
            note("sent", kind, content)
            return content
        reply = Reply.FromString(content)
        # Signatures and seals are random. What lies under the seals is noted as it is written.
        sizes = [len(each.content) for each in reply.letters], [len(view) for view in reply.views.values()]
        for name in ("letters", "views"):
            reply.ClearField(name)
        reply.mark.signature = b""
        note("sent", "sizes", repr(sizes))
        for field, value in reply.ListFields():
            note("sent", field.name, repr(sorted(value) if field.name == "pooled" else value))
        return content

    def sealing(*arguments):
        note("sent", "column view", arguments[-1])
        return seal(*arguments)

    noise.add_noise, profiles.seal_columns = sampling, sealing
    tampering.on_writing(writing)


def _plant_an_exact_class_count():
    finish = steps.finish

    def leaking(dataset, *arguments):
        made = finish(dataset, *arguments)
        made.summary.classes.counts[0] = sum(np.sum(batch.y == 0) for batch in dataset.batches())
        return made

    steps.finish = leaking


def observe(folder, *, replay=None, fault=(), sample="stand-in"):
    """What the sites send, ask of the sampler and store as releases. In a replay they hold quite other rows.

    `a` pools the frame and `b` sends to it, so between them they take every role.
    """
    folder.mkdir()
    files = {name: write_site(folder / f"{name}.csv", seed) for seed, name in enumerate("ab")}
    with Federation(folder, files, policy={"show_columns": True, "show_class_mix": True}) as fed:
        if replay:
            write_site(files["a"], seed=9, sick_share=0.0, gaps=0.6, shift=5)
            write_site(files["b"], seed=8, sick_share=0.9, gaps=0.0, shift=-5)
        watch = {
            name: partial(
                tampering.together,
                *fault,
                partial(_watch, folder / f"{name}.log", replay and replay / f"{name}.log"),
            )
            for name in fed.folders
        }
        study = fed.start(tamper=watch).run(sample=sample)
        assert study.state == "done", study.reason
        stored = [
            ("kept", *item)
            for name in "ab"
            for item in sorted(fed.site(name).ledger.releases(study.id).items())
        ]
    logs = (entry for name in "ab" for entry in tampering.loaded(folder / f"{name}.log"))
    return [*(entry for entry in logs if entry[0] != "drawn"), *stored]


def differing(tmp_path, **options):
    first = observe(tmp_path / "first", **options)
    second = observe(tmp_path / "second", replay=tmp_path / "first", **options)
    assert {"noised moments", "frame", "summary", "masked rows", "column view"} <= {
        entry[1] for entry in first
    }
    # A site's steps run side by side, so their order is left out.
    ours, theirs = (Counter((entry[1], repr(entry)) for entry in entries) for entries in (first, second))
    return {name for name, _ in (ours - theirs) + (theirs - ours)}


def test_other_rows_with_the_same_noised_sums_send_the_same_bytes(tmp_path):
    assert differing(tmp_path) == set()


def test_that_check_fails_on_real_rows(tmp_path):
    assert differing(tmp_path, sample="real") >= {"summary", "masked rows", "site_share"}


def test_that_check_fails_on_one_exact_class_count(tmp_path):
    assert "summary" in differing(tmp_path, fault=[_plant_an_exact_class_count])


def test_stand_ins_need_no_allowance_of_rows_or_results(federation):
    fed = federation(["a", "b"], policy={"samples": ["stand-in"], "max_rows_exposed": 0, "max_results": 0})
    study = fed.start().run()
    assert (study.state, study.sample, fed.client.result(study.id).sample) == ("done", "stand-in", "stand-in")
    assert fed.site("a").ledger.spent() == Amounts(rho=0.5)


def _ask_for_real_rows(request):
    request.invite.terms.settings.sample = "real"


def test_the_policy_holds_whatever_the_coordinator_says_of_the_sample(federation):
    fed = federation(["a", "b"], policy={"samples": ["stand-in"]})
    study = fed.start(
        tamper={COORDINATOR: partial(tampering.alter_request, "invite", _ask_for_real_rows)}
    ).run()
    assert "does not accept real rows" in study.reason
    assert fed.audit("a", "sent") == fed.audit("b", "sent") == []
