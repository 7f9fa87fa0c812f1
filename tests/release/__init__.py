"""What release 0.1.0 offers, as golden files. A field or flag may be added; none may go or change.

These tests use only the command line and `specdec.__all__`. To accept a change, record anew and read the diff:

    SPECDEC_TEST_RECORD=1 python -m pytest tests/release

That keeps the files in golden/stored, which stand for those on users' disks, and writes only the missing ones.
"""

import pytest

pytest.register_assert_rewrite("tests.release.recording")
