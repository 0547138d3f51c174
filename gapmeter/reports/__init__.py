"""Results as sentences, JSON, plots and HTML pages."""

# Each result's module with a `write_page`. By name, as Matplotlib is slow to import.
PAGES = {
    "Gap": "pages",
    "Fit": "pages",
    "Inspection": "pages",
    "Comparison": "compare_page",
    "Trials": "trials_page",
    "SuccessRates": "success_page",
    "Ablation": "ablation_page",
    "Randomization": "randomization_page",
    "Widening": "widening_page",
    "Preflight": "preflight_page",
    "BarkourRuns": "barkour_page",
    "BarkourScore": "barkour_page",
}
