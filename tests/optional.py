import pytest


def import_or_skip(package):
    """Import `package`, or skip the test. The Wine check omits packages that Wine cannot run."""
    return pytest.importorskip(package, reason=f"{package} is not installed (Wine cannot run it)")
