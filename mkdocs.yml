site_name: randommachines
theme: readthedocs
nav:
  - index.md
  - tutorial.md
  - From R:
      - coming-from-r.md
      - differences.md
      - reticulate.md
  - How to:
      - rare-outcome.md
      - forecast.md
      - counts.md
      - tuning.md
      - grouped-data.md
      - out-of-bag.md
      - intervals.md
      - weights.md
      - many-classes.md
      - explaining.md
      - dalex.md
      - large-data.md
      - saved-models.md
      - scikit-learn.md
      - analyses.md
  - Reference:
      - formulas.md
      - tables.md
      - method.md
      - performance.md
      - accuracy.md
      - reference.md
  - For contributors:
      - contributing.md
      - solvers.md
      - file-format.md
validation:
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options:
              warn_missing_types: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            heading_level: 3
