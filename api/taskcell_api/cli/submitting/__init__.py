"""The commands that start tasks: `submit`, `follow_ups` and `reprove`.

Each makes a `submission` of its flags and files, and `submit` carries that out. A file that lists tasks
(`task_files`) goes to `batch` instead.
"""
