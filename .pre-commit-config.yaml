# The linters. `.ci/run lint` runs these hooks on every file. They go through uv, at the versions in uv.lock.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: uv run --locked ruff check --force-exclude
        language: system
        types: [python]
        require_serial: true
      - id: ruff-format
        name: ruff format
        entry: uv run --locked ruff format --check --force-exclude
        language: system
        types_or: [python, markdown]
        require_serial: true
      - id: mypy
        name: mypy
        entry: uv run --locked mypy
        language: system
        files: ^(src/|pyproject\.toml$)
        pass_filenames: false
      - id: import-linter
        name: import-linter
        entry: uv run --locked lint-imports
        language: system
        files: ^(src/|pyproject\.toml$)
        pass_filenames: false
