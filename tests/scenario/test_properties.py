"""What holds for any scenario."""

import random
from contextlib import suppress

import nameframe_core as nf
from nameframe_core.base.documents import to_json
from nameframe_core.world.scenes.registry import play
from tests.support.damaged_scenarios import VALUES, as_yaml, seeds
from tests.support.mutation import mutations


def compiled(folder, document):
    (folder / "s.yaml").write_text(as_yaml(document))
    return nf.compile_scenario(folder / "s.yaml")


def retyped(value, chance):
    """The same scenario, with its keys in another order and case, and its numbers spelt anew."""
    if isinstance(value, dict):
        keys = chance.sample(list(value), len(value))
        spellings = (str, str.upper, lambda key: key.replace("_", "-"))
        return {
            chance.choice(spellings)(key): (
                value[key] if key == "keypoints" else retyped(value[key], chance)
            )
            for key in keys
        }
    if isinstance(value, list):
        return [retyped(item, chance) for item in value]
    return (
        chance.choice([value, float(value), str(value)]) if type(value) in (int, float) else value
    )


def test_the_job_does_not_depend_on_how_it_is_typed(tmp_path):
    chance = random.Random(0)
    for document in seeds(tmp_path):
        typed = [document, *(retyped(document, chance) for _ in range(3))]
        assert len({compiled(tmp_path, each).job_hash for each in typed}) == 1


def test_any_value_in_any_field_is_refused_or_can_be_played(tmp_path):
    chance, played = random.Random(0), 0
    for document in seeds(tmp_path)[:3]:
        for mutant, *_ in mutations(document, chance, 25, VALUES):
            with suppress(nf.InputError):
                job = compiled(tmp_path, mutant)
                to_json(job)
                played += bool(next(iter(play(job.plan, job.models, 0))))
    assert played
