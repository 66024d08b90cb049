site_name: actors
docs_dir: docs
site_dir: build/site
exclude_docs: "__pycache__/"
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
markdown_extensions:
  - tables
  - toc: { permalink: true, toc_depth: 3 }
  - pymdownx.superfences:
      custom_fences:
        - { name: mermaid, class: mermaid, format: !!python/name:pymdownx.superfences.fence_code_format "" }
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 2
            show_root_heading: true
            show_source: false
            show_bases: false
            show_if_no_docstring: true
            show_attribute_values: false
            show_symbol_type_heading: true
            show_root_members_full_path: true
            signature_crossrefs: true
            line_length: 80
            show_signature_annotations: true
            separate_signature: true
            inherited_members: true
            members_order: source
            group_by_category: false
            filters: ["!^_"]
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }
nav:
  - Home: index.md
  - Start: [tutorial.md, migrating.md]
  - Define an agent: [tools.md, models.md, mcp.md, sub-agents.md, policy-and-budgets.md, remote-loops.md]
  - Wait and decide: [approvals.md, team.md, audit.md, questions.md, background.md, errors.md, cancellation.md, notifications.md]
  - Embed it: [gates.md, gateway.md, own-loop.md, runs-and-sessions.md, long-conversations.md, asyncio.md, http.md, inbox.md, temporal.md, tracing.md]
  - Operate it: [changelog.md, command-line.md, postgresql.md, operations.md, limits.md, performance.md]
  - Trust it: [promises.md, testing.md, load-tests.md, design.md, statuses.md, format.md]
  - reference.md
  - contributing.md
