site_name: knn_xp
strict: true
theme:
  name: material
  font: false
nav:
  - index.md
  - tutorial.md
  - search.md
  - metrics.md
  - moving.md
  - gpu.md
  - large-data.md
  - format.md
  - exactness.md
  - benchmarks.md
  - api.md
  - architecture.md
exclude_docs: |
  results/*.md
  *.py
validation:
  anchors: warn
markdown_extensions:
  - pymdownx.superfences
  - pymdownx.snippets:
      check_paths: true
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            heading_level: 3
            inherited_members: true
            show_root_heading: true
            show_root_full_path: false
            show_source: false
