"""The figures of docs/speed.md: every feature through every interface, beside the targets.

    PYTHONPATH=tests .venv/bin/python -m benchmarks.speed [FOLDER ...] [--only SECTION ...]

Use an idle machine. The tables are Markdown, and the exit status is 1 if a target is not met.
"""
