site_name: gapmeter
site_description: System identification and sim-to-real gap measurement for robots
use_directory_urls: false  # So that the site also opens from a folder.
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__/
watch: [README.md, CHANGELOG.md, CONTRIBUTING.md]

theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy]

extra_css: [style.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_bases: false
            separate_signature: true
            show_signature_annotations: true
            members_order: source
            filters: ["!^_"]
            # Docstrings describe only the arguments whose names do not say enough.
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }

# docs/hooks.py adds the pages that lie outside docs/.
nav:
  - Overview: index.md
  - Tutorial: tutorial.md
  - Identify a model:
      - guides/logs.md
      - guides/record.md
      - guides/arm-motions.md
      - guides/gap.md
      - guides/fit.md
      - guides/diff.md
      - guides/arms.md
      - guides/payload.md
      - guides/contact.md
      - guides/compare.md
      - guides/export.md
      - guides/mjlab.md
  - Transfer a policy:
      - guides/trials.md
      - guides/success.md
      - guides/barkour.md
      - guides/ablate.md
      - guides/randomize.md
      - guides/flow.md
      - guides/deploy.md
      - guides/planning.md
      - guides/retarget.md
      - guides/training.md
      - "Example: Barkour": barkour-example.md
      - "Example: Laikago": laikago.md
      - "Example: assembly": assembly.md
  - Understand a result:
      - guides/report.md
      - troubleshooting.md
      - interpreting.md
      - results.md
      - glossary.md
  - Reference:
      - reference/commands.md
      - reference/python.md
      - reference/log-formats.md
      - reference/checks.md
      - reference/robot.md
      - reference/parameters.md
      - reference/tasks.md
      - reference/engines.md
      - reference/drivers.md
      - reference/export.md
      - reference/json.md
      - reference/outputs.md
      - reference/limits.md
  - Project:
      - architecture.md
      - contributing.md
      - changelog.md
