- id: cancel-lint
  name: cancel-lint
  description: Find code that does not stop, or does not clean up, when it is cancelled.
  entry: cancel-lint check --force-exclude
  language: python
  types: [python]
  # One process for all the files: it starts its own workers and shares what it has parsed.
  require_serial: true

- id: cancel-lint-fix
  name: cancel-lint --fix
  description: Apply cancel-lint's safe fixes, and report the findings that are left.
  entry: cancel-lint check --force-exclude --fix
  language: python
  types: [python]
  require_serial: true
