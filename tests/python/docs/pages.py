"""The README and the pages of docs/, and the code in them."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[3]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def snippets(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text(), re.DOTALL | re.MULTILINE)


def pages_with(language):
    return [page for page in PAGES if snippets(page, language)]
