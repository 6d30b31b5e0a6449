"""The delivery team. `workflow.py` is its process, and docs/delivery.md its manual."""
