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
nav:
  - Home: index.md
  - Start: [tutorial.md, migrating.md]
  - Define an agent: [tools.md, models.md, mcp.md, sub-agents.md, policy-and-budgets.md, remote-loops.md]
  - Wait and decide: [approvals.md, team.md, audit.md, questions.md, background.md, errors.md, cancellation.md, notifications.md]
  - Embed it: [gates.md, gateway.md, own-loop.md, runs-and-sessions.md, asyncio.md, http.md, inbox.md]
  - Operate it: [changelog.md, command-line.md, operations.md, monitoring.md, postgresql.md, limits.md, performance.md]
  - Trust it: [promises.md, testing.md, design.md, statuses.md, format.md]
  - API reference: [reference.md, reference-data.md, reference-integrations.md]
  - contributing.md
