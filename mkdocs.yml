site_name: causal-parity
theme: readthedocs
markdown_extensions: [tables, fenced_code]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            heading_level: 3
nav:
  - Getting started: index.md
  - Guides:
      - data.md
      - which-estimator.md
      - cross-checking.md
      - migrating-from-r.md
      - command-line.md
      - reports.md
      - diagnostics.md
      - studies.md
  - Estimators:
      - ols.md
      - matching.md
      - dml.md
      - bart.md
      - average-effects.md
      - causal-forest.md
      - varying-effects.md
      - learners.md
      - forests.md
  - Parity:
      - parity-table.md
      - when-python-and-r-differ.md
  - Benchmarks:
      - benchmarks/everything.md
      - benchmarks/matching.md
      - benchmarks/forests.md
      - benchmarks/dml.md
      - benchmarks/bart.md
      - benchmarks/causal-forest.md
      - benchmarks/average-effects.md
      - benchmarks/row-effects.md
      - benchmarks/command-line.md
      - benchmarks/monte-carlo.md
      - benchmarks/monte-carlo-cells.md
  - Reference:
      - api.md
      - architecture.md
