repo: https://forge.example/acme/app
check: make test
tasks:
  - handle an empty list
  - {command: make format, may-change: pyproject.toml}
  - {prompt: explain the importer, report: true, check: [], stored-policy: strict}
