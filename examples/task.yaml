# From the root of your repository: submit-task -f path/to/task.yaml --repo .
# The keys are the flags of submit-task, and a flag wins over its key.
prompt: |
  The pagination test fails. Find the cause and fix it.
  Leave the tests as they are.
check:
  - python3 -m pytest -q
  - python3 -m compileall -q .
model: deepseek/deepseek-v4-flash
timeout: 20m
policy: # or the path of a policy file, from this file's folder
  network:
    rules: [{allow: "registry:pip"}]
