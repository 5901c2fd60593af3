site_name: histwatch
strict: true
use_directory_urls: false  # so that the pages also open from disk
hooks: [scripts/site_hooks.py]

# Paths are from the top of the repository. The build fails if a page in docs/ is not listed.
nav:
  - Home: README.md
  - Tutorial: docs/tutorial.md
  - docs/concepts.md
  - docs/reports.md
  - Fixing: docs/fixing.md
  - docs/production.md
  - Reference:
      - docs/reference/settings.md
      - docs/reference/findings.md
      - docs/reference/telemetry.md
      - docs/reference/clients.md
      - docs/reference/logs.md
      - docs/reference/remedies.md
      - docs/reference/formats.md
      - docs/reference/operation.md
      - docs/reference/limits.md
      - docs/accuracy.md
      - docs/benchmarks.md
  - Project:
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
  features: [content.code.copy, navigation.footer, navigation.sections]

extra_css: [docs/site.css]

markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}  # the anchors that GitHub makes
