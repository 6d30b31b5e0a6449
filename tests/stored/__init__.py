"""A data folder from each release. `python -m tests.stored.make` adds the one for this release."""
