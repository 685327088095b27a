# The tools come from the development environment, so their versions are those that CI uses.
repos:
  - repo: local
    hooks:
      - { id: lint, name: lint, entry: .venv/bin/ruff check --fix, language: system, types: [python] }
      - { id: format, name: format, entry: .venv/bin/ruff format, language: system, types: [python] }
      - { id: layers, name: layers, entry: .venv/bin/lint-imports, language: system, pass_filenames: false, types: [python] }
      - { id: types, name: types, entry: .venv/bin/mypy, language: system, pass_filenames: false, types: [python] }
