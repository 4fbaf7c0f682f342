site_name: pyrobcens
site_description: Censored and robust regression in pure Python, checked against R

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]

markdown_extensions:
  - admonition
  - pymdownx.arithmatex: {generic: true}
  - pymdownx.highlight
  - pymdownx.superfences
  - tables
  - toc: {permalink: true, toc_depth: 3}

extra_javascript:
  - https://cdn.jsdelivr.net/npm/mathjax@3.2.2/es5/tex-chtml.js

plugins:
  - search
  - mkdocstrings:
      custom_templates: docs/templates
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            # Some docstrings describe several options in one entry.
            docstring_options: {warnings: false}
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            separate_signature: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false

validation:
  omitted_files: warn
  anchors: warn

nav:
  - Home: index.md
  - Choosing an estimator: choosing.md
  - For R and Stata users: translation.md
  - Differences from R and Stata: differences.md
  - Tutorials:
      - Upper and lower limits: tutorials/tobit.md
      - Detection limits: tutorials/detection-limits.md
      - A table and a figure for a paper: tutorials/paper.md
      - A laboratory report: tutorials/lab-report.md
      - Outliers: tutorials/robust.md
      - A panel: tutorials/panel.md
  - Using it:
      - Formulas and data: data.md
      - Stating censoring: censoring.md
      - Data larger than memory: dask.md
      - Margins and tests of terms: margins.md
      - Plots: plots.md
      - Tables: tables.md
      - The bootstrap: bootstrap.md
      - scikit-learn: sklearn.md
      - Auditing a fit against R: auditing.md
  - Further models:
      - Absorbed effects: panels.md
      - Robust fits with absorbed effects: robust-panels.md
      - Random intercepts: random-intercepts.md
      - Instruments: instruments.md
      - Selection and hurdles: selection.md
      - Generalised linear models: glm.md
      - Robust covariance: multivariate.md
  - Methods:
      - Tests and intervals: inference.md
      - Censored regression: censored-methods.md
      - Robust regression: robust-methods.md
      - The search: search.md
      - Quantile regression: quantile.md
      - Robust Tobit: robust-tobit.md
  - Evidence:
      - Conformance with R: conformance.md
      - Hard cases: hard-cases.md
      - Speed: speed.md
  - API reference: api.md
  - Development: development.md
