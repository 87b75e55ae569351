"""What a log means once its edits are honoured, worked out apart from the service's `Revision`.

The service strikes labels out as it replays. This keeps the set of labels in force at each version instead.
"""

from typing import NamedTuple

import msgspec

from afterlabel_server.model.entries import Labelled, Retracted, RolledBack, versions_in


class Said(NamedTuple):
    """A label or a correction, and the version of the example that it is about."""

    version: int
    about: int
    id: str
    label: int
    source: str | None


def numbered(log):
    """Each entry with the version before it."""
    version = 0
    for entry in log:
        yield version, entry
        version += versions_in(entry)


def corrected_stream(log, until):
    """The examples that stand at version `until`, with their last labels, in the order in which they came."""
    examples, newest, in_force = {}, {}, [None]
    for before, entry in numbered(log):
        if before >= until:
            break
        if isinstance(entry, Labelled):
            for each in *entry.examples, *entry.corrections:
                version = len(in_force)
                if version <= before + len(entry.examples):
                    examples[version], newest[each.id] = each, version
                said = Said(version, newest[each.id], each.id, each.label, entry.source)
                in_force.append((said, in_force[-1]))
        elif isinstance(entry, Retracted):
            in_force.append((entry.selection, in_force[-1]))
        elif isinstance(entry, RolledBack):
            in_force.append(in_force[entry.to])

    labels, retractions, link = {}, [], in_force[until]
    while link:
        said, link = link
        if not isinstance(said, Said):
            retractions.append(said)
        elif not any(_takes_back(each, said) for each in retractions):
            labels.setdefault(said.about, said.label)
    return [msgspec.structs.replace(examples[about], label=labels[about]) for about in sorted(labels)]


def _takes_back(selection, said):
    """A source is retracted only after its last label. An id may be labelled again meanwhile."""
    if selection.source:
        return said.source == selection.source
    return said.id in selection.ids and selection.ids[said.id] < said.version <= selection.last


def touched_ids(log):
    """The ids whose label some edit changed, took back or brought back."""
    touched = set()
    for before, entry in numbered(log):
        if isinstance(entry, Retracted | RolledBack) or getattr(entry, "corrections", None):
            old, new = (
                {(each.id, each.label) for each in corrected_stream(log, version)}
                for version in (before, before + versions_in(entry))
            )
            touched |= {id for id, _ in old ^ new}
    return touched
