"""Keeps holdout runs out of the training data."""

from gapmeter.errors import InputError
from gapmeter.names import listing
from gapmeter.recordings.recording import Recording, fingerprint


def keep_apart(
    train: list[Recording], holdout: list[Recording]
) -> tuple[list[Recording], list[str]]:
    """The train runs that are not also holdout runs, whatever their names, and a note of others."""
    held = {fingerprint(recording) for recording in holdout}
    shared = [recording for recording in train if held and fingerprint(recording) in held]
    if len(shared) == len(train):
        raise InputError(
            "--holdout", "holds every run that was given to fit on", "Hold out other runs"
        )
    names = listing(recording.name for recording in shared)
    notes = [f"also given as holdout, so not fitted on: {names}"] if shared else []
    return [recording for recording in train if recording not in shared], notes
