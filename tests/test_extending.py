import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs" / "extending.md").read_text()


def test_the_pages_examples_run(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", PAGE, re.S)
    assert len(blocks) == 8
    subprocess.run([sys.executable, "-c", "\n".join(blocks)], cwd=tmp_path, check=True)


def test_the_files_and_names_that_the_page_points_to_exist():
    paths = re.findall(r"`(\w+/[\w/.]*)`", PAGE)
    places = re.findall(r"((?:`\w+`(?:, | and )?)+) in `([\w/]+\.\w+)`", PAGE)
    assert paths and places
    assert [path for path in paths if not (ROOT / path).exists()] == []
    for names, file in places:
        assert set(re.findall(r"`(\w+)`", names)) <= set(re.findall(r"\w+", (ROOT / file).read_text())), file
