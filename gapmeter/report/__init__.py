"""Results as sentences, JSON, plots and HTML pages."""

# Each result's module with a `write_page`. By name, as Matplotlib is slow to import.
PAGES = {
    "Gap": "gap",
    "Fit": "gap",
    "Inspection": "gap",
    "Comparison": "compare",
    "Trials": "trials",
    "SuccessRates": "success",
    "Ablation": "ablate",
    "Randomization": "randomize",
    "Widening": "widen",
    "Preflight": "preflight",
    "BarkourRuns": "barkour",
    "BarkourScore": "barkour",
}
