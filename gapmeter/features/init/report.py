"""The report of a drafted robot.toml: its text, and what is wrong in the logs as it reads them."""

from gapmeter.features.init.result import Draft
from gapmeter.features.inspect.report import finding_alert
from gapmeter.report.blocks import Report, Text


def report(draft: Draft) -> Report:
    run_count = len({run for finding in draft.findings for run in finding.runs})
    alerts = [finding_alert(finding, run_count) for finding in draft.findings]
    return Report(
        "Drafted robot file",
        f"Wrote {draft.file}. Check its guesses:",
        blocks=[Text(draft.text, is_code=True), *alerts],
        notes=draft.notes,
    )
