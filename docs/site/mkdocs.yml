# Build the manual with: mkdocs build --strict -f docs/site/mkdocs.yml
# This file has a folder of its own, because MkDocs refuses settings that lie beside the pages.
site_name: bmexplore
site_description: Fast, exact Monte Carlo updates for spin models
docs_dir: ..
site_dir: ../../build/site
exclude_docs: |
  /site/mkdocs.yml
  *.py
  __pycache__/
# Links then name the .html files, so that the site works without a web server.
use_directory_urls: false

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # The theme would otherwise load its fonts from the network.
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
    - toc.follow
extra_css:
  - site/extra.css

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      # These anchors are the same as GitHub's, so that one link works in both places.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [../..]
          options:
            docstring_style: google
            docstring_section_style: list
            docstring_options:
              returns_multiple_items: false
              # The arguments of a pydantic class are its fields, which are in no signature.
              warn_unknown_params: false
              warn_missing_types: false
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
            show_symbol_type_heading: true

nav:
  - Home: index.md
  - Tutorials:
      - tutorials/own-model.md
      - tutorials/feature-plugin.md
      - tutorials/find-tc.md
      - tutorials/glass.md
      - tutorials/train.md
  - Method:
      - method.md
      - machines.md
      - engines.md
      - errors.md
      - verifying.md
  - Using it:
      - studies.md
      - models.md
      - sampler.md
      - disorder.md
      - long-runs.md
      - plugins.md
  - Kinds of model and update:
      - many-values.md
      - quantum.md
      - forbidden-states.md
      - worms.md
      - blocks.md
      - tempering.md
      - learning.md
  - Reference:
      - cli.md
      - catalogue.md
      - columns.md
      - api.md
      - glossary.md
      - papers.md
      - architecture.md
  - Results:
      - results.md
      - performance.md
