"""Reads facts with one reader for each family of formats. A paste may mix formats."""

from torch_matrix.diagnosis.facts import ReportedFacts
from torch_matrix.diagnosis.readers import dumps, gpus, package_lists, platforms, prose
from torch_matrix.diagnosis.readers.wording import working_environment
from torch_matrix.diagnosis.text import Paste


def read_facts(paste: Paste) -> ReportedFacts:
    facts = ReportedFacts(other_setup=working_environment(paste))
    # Prose comes last: what its numbers and wishes mean depends on what the tools have printed.
    for reader in (dumps, package_lists, gpus, prose, platforms):
        reader.read(paste, facts)
    return facts
