"""Trying a card, and moving agents and presets between tenants as YAML."""
