# `make docs` builds the manual into site/. Open site/index.html, or run `.venv/bin/mkdocs serve`.
site_name: sandcell
strict: true
# The pages then also work as plain files, with no server.
use_directory_urls: false
exclude_docs: _site/
hooks: [docs/_site/layout.py, docs/_site/commands.py]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, toc.follow]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default, primary: blue grey}
    - {media: "(prefers-color-scheme: dark)", scheme: slate, primary: blue grey}

markdown_extensions:
  - pymdownx.highlight:
      extend_pygments_lang: [{name: jsonc, lang: json}]
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            allow_inspection: false
            docstring_options: {warn_missing_types: false}
            docstring_section_style: list
            extensions: [docs/_site/signatures.py]
            filters: ["!^_"]
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            line_length: 80
            show_attribute_values: false
            show_bases: false
            show_root_heading: true
            show_source: false

# Paths start at the repository's root: see docs/_site/layout.py.
nav:
  - Home: README.md
  - docs/tutorial.md
  - docs/concepts.md
  - Guides:
      - docs/guides/agent.md
      - docs/guides/chat.md
      - docs/guides/approvals.md
      - docs/guides/contracts.md
      - docs/guides/mcp.md
      - docs/guides/deploy.md
      - examples/README.md
  - Reference:
      - docs/reference/scripts.md
      - docs/reference/tools.md
      - docs/reference/policy.md
      - docs/reference/frameworks.md
      - docs/reference/loops.md
      - docs/reference/records.md
      - docs/reference/batches.md
      - docs/reference/api.md
      - docs/reference/modules.md
      - docs/reference/cli.md
      - docs/reference/rust.md
      - docs/reference/performance.md
      - docs/reference/measurements.md
  - Project:
      - docs/comparison.md
      - SECURITY.md
      - ARCHITECTURE.md
      - CONTRIBUTING.md
