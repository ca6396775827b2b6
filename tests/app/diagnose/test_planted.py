"""A quick sample of what benchmarks/diagnose.py measures."""

from functools import cache

import pytest

from quantscope.diagnose import diagnose
from tests.app.diagnose.faults import FAULTS, HEALTHY
from tests.app.diagnose.planting import Subject, planted
from tests.app.diagnose.real import real_subject
from tests.real_data import needs_data

subject_of = cache(Subject.generated)
CURABLE = (
    "shared-scale",
    "clipping",
    "coarse-range",
    "weight-damage",
    "bias-overflow",
    "integer-saturation",
)


@pytest.mark.parametrize("turn", range(2))
@pytest.mark.parametrize("kind", FAULTS)
def test_a_planted_fault_is_the_first_finding_and_its_edits_cure_it(kind, turn):
    seed = (list(FAULTS).index(kind) + 3 * turn) % 5
    subject = subject_of(seed)
    case = planted(FAULTS[kind], subject, seed)
    if case is None:
        assert kind == "integer-saturation"
        pytest.skip("this processor's integer kernels do not saturate")
    comparison = case.comparison()
    first = diagnose(comparison, subject.images)[0]
    assert (first.kind, first.confirmed) == (kind, True)
    assert first.tensor in case.places
    assert first.removed > 1 / 3 and first.experiment and first.remedy
    if kind in CURABLE:
        after = diagnose(comparison.edited(first.edits), subject.images)
        assert [finding.kind for finding in after] == ["rounding-noise"]


@pytest.mark.parametrize("twin", HEALTHY)
def test_a_healthy_twin_raises_no_alarm(twin):
    seed = list(HEALTHY).index(twin) % 5
    subject = subject_of(seed)
    findings = diagnose(planted(HEALTHY[twin], subject, seed).comparison(), subject.images)
    assert [(f.kind, f.confirmed, f.edits) for f in findings] == [("rounding-noise", False, ())]


@needs_data
def test_a_fault_in_a_real_detector():
    subject = real_subject("yunet", 0, images=3)
    case = planted(FAULTS["clipping"], subject, 0)
    first = diagnose(case.comparison(), subject.images)[0]
    assert (first.kind, first.confirmed) == ("clipping", True) and first.tensor in case.places
