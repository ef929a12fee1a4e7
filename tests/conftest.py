import os
from pathlib import Path

import pytest

os.environ["FAIRBANDIT_OFFLINE"] = "1"
# Tests that want the real files ask for the `shared` fixture; the others use the bundled counts.
os.environ.pop("FAIRBANDIT_MIRROR", None)


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real data files are not beside the checkout, in ../shared/data")
    return folder
