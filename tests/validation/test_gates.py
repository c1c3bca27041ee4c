from dataclasses import replace

import pytest

from qcompiler import UsageError
from qcompiler.options.table import parse_options
from qcompiler.validation.gates import Findings
from tests.command import classifier
from tests.models import build

SOUND = Findings(2_010_000, ["y", "z"], {"y": 30.0, "z": 12.0}, "", [], None, None, [], None)
RUINED = replace(SOUND, sqnr_db={"y": 30.0, "z": 2.0}, ruined=["z"], ruin="z is wrong")


@pytest.mark.parametrize(
    ("findings", "options", "said"),
    [
        (SOUND, {"fail_under": 20}, "--fail-under 20 is not met: 'z' reaches 12.0 dB"),
        (SOUND, {"fail_under": 20, "fail_under_output": "z=10"}, None),
        (
            SOUND,
            {"fail_under": 5, "fail_under_output": {"y": 31}},
            "--fail-under-output 31 is not met: 'y' reaches 30.0 dB",
        ),
        (SOUND, {"min_sqnr": 20, "fail_under_output": "z=10"}, "--min-sqnr 20 is not met: 'z' reaches 12.0 dB"),
        (SOUND, {"fail_over_size": 2.01}, None),
        (SOUND, {"fail_over_size": 2}, "--fail-over-size 2 is not met: the file takes 2.01 MB (2,010,000 bytes)"),
        (RUINED, {"fail_under_output": "y=20", "fail_over_size": 9}, "z is wrong"),
        (RUINED, {"fail_under_output": "z=1"}, None),
    ],
)
def test_each_output_has_one_floor_and_the_file_a_ceiling(findings, options, said):
    refusal = findings.refusal(parse_options(options))
    assert (refusal and str(refusal)) == said


@pytest.mark.parametrize(
    ("floor", "cause"), [("yy=9", "no output 'yy'"), ("9", "write NAME=DB"), ("y=9", "--no-verify")]
)
def test_a_floor_that_cannot_be_judged_is_refused(floor, cause):
    with pytest.raises(UsageError, match=cause):
        build(classifier(), fail_under_output=floor)
