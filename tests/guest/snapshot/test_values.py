"""What comes back from a snapshot."""

import textwrap

import pytest

from .cases import PLAIN, WITH_LIBRARIES

pytestmark = pytest.mark.one_mode


@pytest.mark.parametrize("case", PLAIN)
def test_plain_python_comes_back(carry, case):
    script, check = PLAIN[case]
    carry(script).run(textwrap.dedent(check))


@pytest.mark.parametrize("case", WITH_LIBRARIES)
def test_libraries_objects_come_back(carry, data_pool, case):
    script, check = WITH_LIBRARIES[case]
    carry(script, pool=data_pool).run(textwrap.dedent(check))
