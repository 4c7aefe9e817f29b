"""Notes on a matrix whose cases are valid, but would test less than their author may think."""

import re
from collections.abc import Iterator, Sequence

from runner.spec import snapshot
from runner.spec.cases import Case, is_case, paths_at
from runner.spec.matrix_file import Spec

_DEFINES_TESTS = re.compile(r"(?m)^ *(async )?def test\w*\(")
_RUNS_TESTS = re.compile(r"__main__|\bmain\(|\brun_tests\(|(?<!def )\btest\w*\(")


def slips(spec: Spec, cases: Sequence[Case]) -> Iterator[str]:
    scripts = {c: c.files["/".join(filter(None, (c.tree, c.folder, c.script)))] for c in cases}
    codes = {case: snapshot.read_code(script) for case, script in scripts.items()}
    for pattern in spec.file.cases or ["cases/*"]:
        for path in paths_at(spec, pattern):
            if is_case(path) or not path.is_dir() or not any(path.glob("*.py")):
                continue
            used = any(script.is_relative_to(path) for script in scripts.values())
            named = re.compile(rf"(import|from) +{re.escape(path.name)}\b")
            if not used and not any(map(named.search, codes.values())):
                yield f"{path.name} is left out: a folder is a case only with a case.yaml."
    for case, code in codes.items():
        if _DEFINES_TESTS.search(code) and not _RUNS_TESTS.search(code):
            yield (
                f"{case.name} defines tests but runs none, so it passes whatever they say. End it "
                'with: if __name__ == "__main__": raise SystemExit(pytest.main([__file__]))'
            )
