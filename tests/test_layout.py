import ast
from collections import Counter
from pathlib import Path

import earwitness

SOURCES = sorted(Path(earwitness.__file__).parent.rglob("[!_]*.py"))


def doubled(names):
    return [name for name, count in Counter(names).items() if count > 1]


def test_no_two_modules_share_a_name():
    assert not doubled(path.name for path in SOURCES)


def test_no_two_classes_share_a_name():
    trees = (ast.parse(path.read_text()) for path in SOURCES)
    assert not doubled(n.name for tree in trees for n in tree.body if isinstance(n, ast.ClassDef))
