"""The report of a drafted policy.toml."""

from gapmeter.features.init_policy.result import PolicyDraft
from gapmeter.report.blocks import Report, Text


def report(draft: PolicyDraft) -> Report:
    return Report(
        "Drafted policy file",
        f"Wrote {draft.file}. Check its guesses:",
        blocks=[Text(draft.text, is_code=True)],
        notes=draft.notes,
    )
