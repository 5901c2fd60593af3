site_name: histwatch
strict: true
use_directory_urls: false  # so that the pages also open from disk
hooks: [scripts/site_hooks.py]

# Paths are from the top of the repository. The build fails if a page in docs/ is not listed.
nav:
  - Home: README.md
  - docs/tutorial.md
  - docs/production.md
  - docs/concepts.md
  - docs/running.md
  - docs/clients.md
  - docs/frameworks.md
  - docs/report.md
  - docs/logs.md
  - docs/findings.md
  - docs/remedies.md
  - docs/exporting.md
  - docs/tokens.md
  - docs/state-and-memory.md
  - docs/reference.md
  - docs/accuracy.md
  - docs/benchmarks.md
  - docs/architecture.md
  - CONTRIBUTING.md
  - CHANGELOG.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # the theme's fonts come from another host
  features: [content.code.copy, navigation.footer]

markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}  # the anchors that GitHub makes
