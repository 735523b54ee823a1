site_name: socialjax
strict: true
use_directory_urls: false
theme: {name: readthedocs, highlightjs: false}
extra_css: [site.css]
hooks: [docs/generate.py]
exclude_docs: |
  /generate.py
  /__pycache__/
validation: {omitted_files: warn, absolute_links: warn, unrecognized_links: warn, anchors: warn}
not_in_nav: /source/
nav:
  - Start:
      - index.md
      - first_hour.md
      - glossary.md
  - Guides:
      - data.md
      - rewards.md
      - environments.md
      - new_method.md
      - python.md
      - models.md
      - servers.md
      - tpu.md
  - Methods:
      - social_r1.md
      - dialogues.md
      - savoir.md
      - shapley.md
      - tsr.md
      - ampo.md
  - Experiments:
      - configs.md
      - runs.md
      - benchmarks.md
      - evaluation.md
      - sweeps.md
      - reports.md
      - rating.md
  - About:
      - results.md
      - speed.md
      - architecture.md
      - interface.md
      - changelog.md
  - Reference:
      - formats.md
      - reference/commands.md
      - reference/presets.md
      - reference/python.md
      - reference/details.md
